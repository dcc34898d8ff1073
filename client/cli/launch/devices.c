#include "client/cli/launch/devices.h"

#include <ctype.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/cli/support/alloc.h"

#define CUDA "CUDA_VISIBLE_DEVICES"
#define HIP "HIP_VISIBLE_DEVICES"
#define ROCR "ROCR_VISIBLE_DEVICES"

static bool parse_index(const char *text, uint64_t *out) {
    return topo_parse_u64(text, strlen(text), out);
}

static bool is_uuid(const char *text) {
    return strncmp(text, "GPU-", 4) == 0 || strncmp(text, "MIG-", 4) == 0;
}

static bool is_same(const char *a, const char *b) {
    uint64_t first, second;
    return parse_index(a, &first) && parse_index(b, &second) ? first == second : strcmp(a, b) == 0;
}

/* As in CUDA and PyTorch, a list ends at an entry that names no device, such as -1, Slurm's
 * NoDevFiles or an index from `limit` up; and one with a repeat is empty. */
static cli_devices read_list(const char *variable, uint64_t limit, topo_arena *arena) {
    const char *value = getenv(variable);
    if (!value)
        return (cli_devices){0};
    size_t size;
    cli_devices list = {0, variable, cli_arena_split(arena, value, ',', &size)};
    for (; list.count < size; list.count++) {
        const char *entry = list.entries[list.count];
        if (!is_uuid(entry) &&
            (!isdigit((unsigned char)*entry) || strtoull(entry, NULL, 10) >= limit))
            break;
        for (uint32_t i = 0; i < list.count; i++)
            if (is_same(entry, list.entries[i]))
                return (cli_devices){0, variable};
    }
    return list;
}

static uint32_t count_unlisted(void) {
    const char *granted = getenv("SLURM_GPUS_ON_NODE");
    uint64_t count;
    if (granted && parse_index(granted, &count) && count <= UINT32_MAX)
        return (uint32_t)count;

    glob_t found = {0};
    count = glob("/dev/nvidia[0-9]*", GLOB_NOSORT, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    return (uint32_t)count;
}

cli_devices cli_find_devices(topo_arena *arena) {
    cli_devices shown = read_list(ROCR, UINT64_MAX, arena);
    cli_devices chosen = read_list(HIP, shown.variable ? shown.count : UINT64_MAX, arena);
    /* Slurm gives CUDA's and ROCR's lists the same entries, also on a host where ROCR's has no
     * effect. So only the length of that one limits CUDA's. */
    if (!chosen.variable)
        chosen = read_list(CUDA, UINT64_MAX, arena);
    if (shown.variable && (!chosen.variable || shown.count == 0))
        return shown;
    if (shown.variable)
        chosen.count = TOPO_MIN(chosen.count, shown.count);
    return chosen.variable ? chosen : (cli_devices){count_unlisted()};
}

/* "2" of "gpu7/2". */
static const char *local_name(const char *name) {
    const char *slash = strchr(name, '/');
    return slash ? slash + 1 : "";
}

static bool is_listed(const cli_devices *devices, const char *entry) {
    for (uint32_t i = 0; i < devices->count; i++)
        if (is_same(entry, devices->entries[i]))
            return true;
    return false;
}

static void append_list(topo_buf *out, const char *variable, char *const *entries,
                        char *const *names, size_t count) {
    topo_buf_printf(out, "%s=", variable);
    for (size_t i = 0; i < count; i++) {
        const char *local = local_name(names[i]);
        topo_buf_puts(out, entries ? entries[strtoul(local, NULL, 10)] : local);
        topo_buf_putc(out, i + 1 < count ? ',' : '\0');
    }
}

bool cli_append_visible_devices(topo_buf *out, const cli_devices *devices, char *const *names,
                                size_t count, bool only, topo_error *error) {
    bool in_order = true, by_position = devices->variable;
    for (size_t i = 0; i < count; i++) {
        uint64_t index;
        bool numbered = parse_index(local_name(names[i]), &index);
        if (!numbered && !is_uuid(local_name(names[i])))
            return true;
        in_order &= numbered && index == i;
        by_position &= numbered && index < devices->count;
    }
    bool shows_more = !devices->variable || devices->count > count;
    if ((in_order && !(only && shows_more)) || (devices->variable && devices->count == 0))
        return true;
    for (size_t i = 0; devices->variable && !by_position && i < count; i++) {
        const char *local = local_name(names[i]);
        if (!is_listed(devices, local) && !is_uuid(local))
            return devices->overridden ||
                   topo_fail(error, TOPO_FAILED_PRECONDITION,
                             "the job gives this host the device %s, which %s=\"%s\" does not "
                             "show; change that, or the job's devices",
                             names[i], devices->variable, getenv(devices->variable));
    }
    const char *variable = devices->variable ? devices->variable : CUDA;
    append_list(out, variable, by_position ? devices->entries : NULL, names, count);
    /* On ROCm, engines refuse these two if they differ. */
    if (strcmp(variable, HIP) == 0 && getenv(CUDA))
        append_list(out, CUDA, by_position ? devices->entries : NULL, names, count);
    return true;
}
