#include "server/http/map_json.h"

#include <string.h>

#include "base/text.h"

static void write_axis(topo_writer *out, const topo_axis *axis) {
    topo_write_object(out, NULL);
    topo_write_text(out, "name", axis->name);
    topo_write_number(out, "size", axis->span.size);
    topo_write_array(out, "strides");
    for (uint32_t i = 0; i < axis->span.count; i++) {
        topo_write_object(out, NULL);
        topo_write_number(out, "size", axis->span.digits[i].size);
        topo_write_number(out, "step", axis->span.digits[i].step);
        topo_write_end(out);
    }
    topo_write_end(out);
    topo_write_end(out);
}

/* What follows the slash in a device's name. It lies in `name`. */
static const char *own_name(const topo_devices *devices, topo_seat seat,
                            char name[TOPO_MAX_NAME + 1]) {
    topo_devices_name(devices, topo_devices_at(devices, seat), name);
    return strchr(name, '/') + 1;
}

/* Writes nothing if each device is named by its position. */
static void write_own_names(topo_writer *out, const topo_devices *devices, uint32_t host,
                            uint32_t count) {
    char name[TOPO_MAX_NAME + 1];
    bool are_positions = true;
    for (uint32_t local = 0; local < count && are_positions; local++) {
        const char *own = own_name(devices, (topo_seat){host, local}, name);
        uint64_t position;
        are_positions = topo_parse_u64(own, strlen(own), &position) && position == local;
    }
    if (are_positions)
        return;
    topo_write_array(out, "device_names");
    for (uint32_t local = 0; local < count; local++)
        topo_write_text(out, NULL, own_name(devices, (topo_seat){host, local}, name));
    topo_write_end(out);
}

/* As runs: [first, count]. */
static void write_ranks(topo_writer *out, const topo_devices *devices, uint32_t host,
                        uint32_t count) {
    topo_write_array(out, "ranks");
    for (uint32_t local = 0, length; local < count; local += length) {
        uint32_t first = topo_devices_at(devices, (topo_seat){host, local});
        for (length = 1; local + length < count; length++)
            if (topo_devices_at(devices, (topo_seat){host, local + length}) != first + length)
                break;
        topo_write_array(out, NULL);
        topo_write_number(out, NULL, first);
        topo_write_number(out, NULL, length);
        topo_write_end(out);
    }
    topo_write_end(out);
}

static void write_host(topo_writer *out, const topo_devices *devices, uint32_t number) {
    topo_host host;
    topo_devices_host(devices, number, &host);
    topo_write_object(out, NULL);
    topo_write_text(out, "name", host.name);
    topo_write_number(out, "devices", host.device_count);
    write_ranks(out, devices, number, host.rank_count);
    write_own_names(out, devices, number, host.device_count);
    if (host.location_count > 0) {
        topo_write_array(out, "location");
        for (size_t i = 0; i < host.location_count; i++)
            topo_write_text(out, NULL, host.location[i]);
        topo_write_end(out);
    }
    topo_write_end(out);
}

void srv_write_map(topo_writer *out, const topo_job *job) {
    const topo_devices *devices = &job->devices;
    topo_write_number(out, "rank_count", job->layout.rank_count);
    topo_write_number(out, "device_count", devices->count);
    topo_write_array(out, "axes");
    for (uint32_t i = 0; i < job->layout.axis_count; i++)
        write_axis(out, &job->layout.axes[i]);
    topo_write_end(out);

    topo_write_array(out, "hosts");
    for (uint32_t i = 0; i < devices->host_count; i++)
        write_host(out, devices, i);
    topo_write_end(out);

    topo_write_array(out, "device_names");
    for (uint32_t i = 0; devices->named && devices->host_count == 0 && i < devices->count; i++) {
        char name[TOPO_MAX_NAME + 1];
        topo_devices_name(devices, i, name);
        topo_write_text(out, NULL, name);
    }
    topo_write_end(out);
}
