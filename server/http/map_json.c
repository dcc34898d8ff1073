#include "server/http/map_json.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

static const char *comma(size_t index) {
    return index > 0 ? "," : "";
}

static void append_axis(topo_buf *out, const topo_axis *axis) {
    topo_buf_puts(out, "{\"name\":");
    topo_append_json_string(out, axis->name);
    topo_buf_printf(out, ",\"size\":%u,\"strides\":[", axis->span.size);
    for (uint32_t i = 0; i < axis->span.count; i++)
        topo_buf_printf(out, "%s{\"size\":%u,\"step\":%u}", comma(i), axis->span.digits[i].size,
                        axis->span.digits[i].step);
    topo_buf_puts(out, "]}");
}

/* What follows the slash in the names of a host's devices, unless that is their position. */
static void append_device_names(topo_buf *out, const topo_devices *devices, uint32_t host,
                                uint32_t count) {
    size_t start = out->size;
    bool are_positions = true;
    topo_buf_puts(out, ",\"device_names\":[");
    for (uint32_t local = 0; local < count; local++) {
        char name[TOPO_MAX_NAME + 1];
        topo_devices_name(devices, topo_devices_at(devices, (topo_seat){host, local}), name);
        const char *own = strchr(name, '/') + 1;
        uint64_t position;
        are_positions &= topo_parse_u64(own, strlen(own), &position) && position == local;
        topo_buf_puts(out, comma(local));
        topo_append_json_string(out, own);
    }
    topo_buf_putc(out, ']');
    if (are_positions)
        topo_buf_truncate(out, start);
}

/* A host's ranks go as runs: [first, count]. */
static void append_host(topo_buf *out, const topo_devices *devices, uint32_t number) {
    topo_host host;
    topo_devices_host(devices, number, &host);
    topo_buf_puts(out, "{\"name\":");
    topo_append_json_string(out, host.name);
    for (size_t i = 0; i < host.location_count; i++) {
        topo_buf_puts(out, i == 0 ? ",\"location\":[" : ",");
        topo_append_json_string(out, host.location[i]);
    }
    topo_buf_puts(out, host.location_count > 0 ? "]" : "");
    append_device_names(out, devices, number, host.device_count);
    topo_buf_printf(out, ",\"devices\":%u,\"ranks\":[", host.device_count);
    for (uint32_t local = 0, length; local < host.rank_count; local += length) {
        uint32_t first = topo_devices_at(devices, (topo_seat){number, local});
        for (length = 1; local + length < host.rank_count; length++)
            if (topo_devices_at(devices, (topo_seat){number, local + length}) != first + length)
                break;
        topo_buf_printf(out, "%s[%u,%u]", comma(local), first, length);
    }
    topo_buf_puts(out, "]}");
}

void srv_append_map_json(topo_buf *out, const topo_job *job, uint64_t revision) {
    topo_buf_printf(out,
                    "{\"revision\":%" PRIu64 ",\"rank_count\":%u,\"device_count\":%u,\"axes\":[",
                    revision, job->layout.rank_count, job->devices.count);
    for (uint32_t i = 0; i < job->layout.axis_count; i++) {
        topo_buf_puts(out, comma(i));
        append_axis(out, &job->layout.axes[i]);
    }
    topo_buf_puts(out, "],\"hosts\":[");
    for (uint32_t i = 0; i < job->devices.host_count; i++) {
        topo_buf_puts(out, comma(i));
        append_host(out, &job->devices, i);
    }
    topo_buf_puts(out, "],\"device_names\":[");
    for (uint32_t i = 0;
         job->devices.named && job->devices.host_count == 0 && i < job->devices.count; i++) {
        char name[TOPO_MAX_NAME + 1];
        topo_devices_name(&job->devices, i, name);
        topo_buf_puts(out, comma(i));
        topo_append_json_string(out, name);
    }
    topo_buf_puts(out, "]}\n");
}
