#include "topology/devices.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "topology/device_tables.h"
#include "topology/hostname.h"
#include "topology/numbers.h"

size_t topo_device_host_length(const char *name) {
    const char *slash = strchr(name, '/');
    return slash ? (size_t)(slash - name) : 0;
}

/* The group that has a host or a device, given the first one of each group. */
static size_t group_at(const topo_device_tables *tables, const uint32_t *firsts, uint32_t number) {
    return (size_t)(TOPO_LAST_AT_MOST(firsts, tables->group_count, number) - firsts);
}

const char *topo_devices_host_spelling(const topo_devices *devices, uint32_t host,
                                       const char *device_name) {
    const topo_device_tables *tables = devices->tables;
    return tables->listed ? tables->listed[tables->by_host[tables->host_starts[host]]]
                          : device_name;
}

static size_t host_name(const topo_devices *devices, uint32_t host, char *name) {
    const topo_device_tables *tables = devices->tables;
    if (!tables->listed) {
        size_t group = group_at(tables, tables->first_hosts, host);
        return topo_hostlist_name(&tables->groups[group].list, host - tables->first_hosts[group],
                                  name);
    }
    const char *first = topo_devices_host_spelling(devices, host, "");
    size_t length = topo_device_host_length(first);
    *(char *)mempcpy(name, first, length) = '\0';
    return length;
}

static const Topod__V1__HostGroup *group_of_host(const topo_device_tables *tables, uint32_t host) {
    return tables->groups[group_at(tables, tables->first_hosts, host)].spec;
}

static uint32_t devices_on(const topo_device_tables *tables, uint32_t host) {
    if (tables->listed)
        return tables->host_starts[host + 1] - tables->host_starts[host];
    return group_of_host(tables, host)->devices_per_host;
}

uint32_t topo_devices_at(const topo_devices *devices, topo_seat seat) {
    const topo_device_tables *tables = devices->tables;
    if (tables->listed)
        return tables->by_host[tables->host_starts[seat.host] + seat.local];
    size_t group = group_at(tables, tables->first_hosts, seat.host);
    uint32_t each = tables->groups[group].spec->devices_per_host;
    return tables->first_devices[group] + (seat.host - tables->first_hosts[group]) * each +
           seat.local;
}

topo_seat topo_devices_seat(const topo_devices *devices, uint32_t device) {
    const topo_device_tables *tables = devices->tables;
    if (tables->listed)
        return tables->seats[device];
    size_t group = group_at(tables, tables->first_devices, device);
    uint32_t each = tables->groups[group].spec->devices_per_host;
    uint32_t within = device - tables->first_devices[group];
    return (topo_seat){tables->first_hosts[group] + within / each, within % each};
}

uint32_t topo_devices_ranks_on(const topo_devices *devices, uint32_t host) {
    const topo_device_tables *tables = devices->tables;
    uint32_t count = devices_on(tables, host);
    if (tables->listed)
        return (uint32_t)topo_count_below(tables->by_host + tables->host_starts[host], count,
                                          sizeof(uint32_t), devices->rank_count);
    uint32_t first = topo_devices_at(devices, (topo_seat){host, 0});
    return first < devices->rank_count ? TOPO_MIN(count, devices->rank_count - first) : 0;
}

void topo_devices_host(const topo_devices *devices, uint32_t host, topo_host *out) {
    const topo_device_tables *tables = devices->tables;
    const Topod__V1__HostGroup *group = tables->listed ? NULL : group_of_host(tables, host);
    host_name(devices, host, out->name);
    out->device_count = devices_on(tables, host);
    out->rank_count = topo_devices_ranks_on(devices, host);
    out->location = group ? group->location : NULL;
    out->location_count = group ? group->n_location : 0;
}

size_t topo_devices_name(const topo_devices *devices, uint32_t device,
                         char name[TOPO_MAX_NAME + 1]) {
    size_t length = 0;
    if (devices->named && devices->tables->listed) {
        length = strlen(devices->tables->listed[device]);
        memcpy(name, devices->tables->listed[device], length);
    } else if (devices->named) {
        topo_seat seat = topo_devices_seat(devices, device);
        length = host_name(devices, seat.host, name);
        name[length++] = '/';
        length += topo_write_decimal(name + length, seat.local, 1);
    }
    name[length] = '\0';
    return length;
}

size_t topo_devices_search_hosts(const topo_devices *devices, const topo_index *index,
                                 const char *name, size_t size, uint32_t found[2]) {
    const topo_device_tables *tables = devices->tables;
    topo_probe probe = topo_index_probe(index, topo_host_hash(tables->seed, name, size));
    size_t count = 0;
    while (count < 2 && topo_index_next(index, &probe, &found[count])) {
        char other[TOPO_MAX_HOST_NAME + 1];
        size_t length = host_name(devices, found[count], other);
        if (index == &tables->short_hosts)
            length = topo_host_short_length(other, length);
        count += length == size && topo_host_same(name, other, size);
    }
    return count;
}

static bool refuse_several(const topo_devices *devices, const char *name, size_t size,
                           const uint32_t hosts[2], topo_error *error) {
    char first[TOPO_MAX_HOST_NAME + 1], second[TOPO_MAX_HOST_NAME + 1];
    host_name(devices, hosts[0], first);
    host_name(devices, hosts[1], second);
    return topo_fail(error, TOPO_INVALID_ARGUMENT,
                     "host %.*s could be %s or %s; give its full name", (int)size, name, first,
                     second);
}

static bool find_host(const topo_devices *devices, const char *name, size_t size, uint32_t *host,
                      topo_error *error) {
    if (size > TOPO_MAX_HOST_NAME)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "a host name has %zu bytes, past the limit of %u", size,
                         TOPO_MAX_HOST_NAME);
    if (!devices->host_count)
        return topo_fail(error, TOPO_NOT_FOUND, "no host %.*s: the job's hosts are not known",
                         (int)size, name);
    const topo_device_tables *tables = devices->tables;
    uint32_t found[2];
    size_t count = topo_devices_search_hosts(devices, &tables->hosts, name, size, found);
    if (!count) {
        size_t label = topo_host_short_length(name, size);
        count = label ? topo_devices_search_hosts(devices, &tables->hosts, name, label, found)
                      : topo_devices_search_hosts(devices, &tables->short_hosts, name, size, found);
    }
    if (!count)
        return topo_fail(error, TOPO_NOT_FOUND, "the job has no host %.*s", (int)size, name);
    if (count > 1)
        return refuse_several(devices, name, size, found, error);
    *host = found[0];
    return true;
}

bool topo_devices_find_host(const topo_devices *devices, const char *name, uint32_t *host,
                            topo_error *error) {
    return find_host(devices, name, strlen(name), host, error);
}

uint64_t topo_devices_label_hash(const topo_devices *devices, uint32_t host, const char *label) {
    return topo_hash(topo_hash(devices->tables->seed, &host, sizeof host), label, strlen(label));
}

bool topo_devices_search_listed(const topo_devices *devices, uint32_t host, const char *label,
                                uint32_t *device) {
    const topo_device_tables *tables = devices->tables;
    uint64_t hash = topo_devices_label_hash(devices, host, label);
    topo_probe probe = topo_index_probe(&tables->by_name, hash);
    while (topo_index_next(&tables->by_name, &probe, device)) {
        const char *name = tables->listed[*device];
        if (host == TOPO_NO_HOST ? strcmp(name, label) == 0
                                 : tables->seats[*device].host == host &&
                                       strcmp(name + topo_device_host_length(name) + 1, label) == 0)
            return true;
    }
    return false;
}

static bool find_on_host(const topo_devices *devices, uint32_t host, const char *label,
                         uint32_t *device) {
    if (devices->tables->listed)
        return topo_devices_search_listed(devices, host, label, device);
    size_t length = strlen(label);
    uint64_t local;
    if (!topo_parse_u64(label, length, &local) || length != topo_decimal_length(local, 1) ||
        local >= devices_on(devices->tables, host))
        return false;
    *device = topo_devices_at(devices, (topo_seat){host, (uint32_t)local});
    return true;
}

bool topo_devices_find(const topo_devices *devices, const char *name, uint32_t *device,
                       topo_error *error) {
    if (strlen(name) > TOPO_MAX_NAME)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "a device name has %zu bytes, past the limit of %u", strlen(name),
                         TOPO_MAX_NAME);
    if (!devices->named)
        return topo_fail(error, TOPO_NOT_FOUND,
                         "no device %s: the job's devices have no names until it lists hosts or "
                         "they join; ask by rank",
                         name);
    if (!devices->host_count)
        return topo_devices_search_listed(devices, TOPO_NO_HOST, name, device) ||
               topo_fail(error, TOPO_NOT_FOUND, "the job has no device %s", name);

    size_t length = topo_device_host_length(name);
    uint32_t host = 0;
    if (!length)
        return topo_fail(error, TOPO_NOT_FOUND,
                         "the job has no device %s; its devices are named HOST/DEVICE", name);
    if (!find_host(devices, name, length, &host, error)) {
        topo_error_prefix(error, "device %s", name);
        return false;
    }
    return find_on_host(devices, host, name + length + 1, device) ||
           topo_fail(error, TOPO_NOT_FOUND, "no device %s among the %u of that host", name,
                     devices_on(devices->tables, host));
}
