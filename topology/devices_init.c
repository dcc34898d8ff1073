/* Checks a spec's devices and hosts, and builds their tables. */
#include <inttypes.h>
#include <string.h>

#include "topology/device_tables.h"
#include "topology/hostname.h"

typedef struct {
    topo_devices *devices;
    topo_device_tables *tables;
    topo_arena *arena;
    topo_report *report;
} builder;

#define NEW_TABLE(b, type, count)                                                                  \
    ((type *)topo_report_allocated((b)->report, TOPO_ARENA_NEW((b)->arena, type, count)))

static bool init_index(const builder *b, topo_index *index, size_t capacity) {
    b->report->out_of_memory |= !topo_index_init(index, capacity, b->arena);
    return index->slots;
}

/* Indexes a host whose name is new. There will be at most `capacity` hosts. */
static void index_host(const builder *b, uint32_t host, const char *name, size_t size,
                       size_t capacity) {
    topo_device_tables *tables = b->tables;
    topo_index_add(&tables->hosts, topo_host_hash(tables->seed, name, size), host);
    size_t label = topo_host_short_length(name, size);
    if (!label || (!tables->short_hosts.slots && !init_index(b, &tables->short_hosts, capacity)))
        return;
    /* Two are enough to know that a short name is ambiguous. */
    uint32_t found[2];
    if (topo_devices_search_hosts(b->devices, &tables->short_hosts, name, label, found) < 2)
        topo_index_add(&tables->short_hosts, topo_host_hash(tables->seed, name, label), host);
}

/* Host groups. */

static void check_location(const Topod__V1__HostGroup *group, size_t at, topo_report *report) {
    if (group->n_location > TOPO_MAX_LOCATION)
        topo_report_add(report, "hosts[%zu]: location has %zu levels, past the limit of %u", at,
                        group->n_location, TOPO_MAX_LOCATION);
    for (size_t i = 0; i < group->n_location; i++)
        if (strlen(group->location[i]) > TOPO_MAX_NAME)
            topo_report_add(report, "hosts[%zu]: location[%zu] is past the limit of %u bytes", at,
                            i, TOPO_MAX_NAME);
}

static bool parse_group(const builder *b, size_t at, const Topod__V1__HostGroup *spec) {
    topo_host_group *group = &b->tables->groups[at];
    topo_error error;
    group->spec = spec;
    bool parsed = topo_hostlist_parse(&group->list, spec->names, b->arena, &error);
    if (!parsed && error.code == TOPO_RESOURCE_EXHAUSTED)
        b->report->out_of_memory = true;
    else if (!parsed)
        topo_report_add(b->report, "hosts[%zu]: %s", at, error.message);
    if (!spec->devices_per_host)
        topo_report_add(b->report, "hosts[%zu]: devices_per_host is 0; give at least 1", at);
    check_location(spec, at, b->report);
    return parsed && spec->devices_per_host;
}

static void index_groups(const builder *b) {
    const topo_device_tables *tables = b->tables;
    for (uint32_t group = 0; group < tables->group_count; group++) {
        const topo_hostlist *list = &tables->groups[group].list;
        for (uint32_t i = 0; i < list->count; i++) {
            char name[TOPO_MAX_HOST_NAME + 1];
            size_t size = topo_hostlist_name(list, i, name);
            uint32_t found[2];
            if (topo_devices_search_hosts(b->devices, &tables->hosts, name, size, found))
                topo_report_add(b->report, "hosts[%u]: host %s is listed twice", group, name);
            else
                index_host(b, tables->first_hosts[group] + i, name, size, b->devices->host_count);
        }
    }
}

/* Returns whether the devices could be counted and named. */
static bool init_groups(const builder *b, Topod__V1__HostGroup *const *groups, size_t count) {
    topo_device_tables *tables = b->tables;
    tables->group_count = (uint32_t)count;
    tables->groups = NEW_TABLE(b, topo_host_group, count);
    tables->first_hosts = NEW_TABLE(b, uint32_t, count);
    tables->first_devices = NEW_TABLE(b, uint32_t, count);
    if (!tables->groups || !tables->first_hosts || !tables->first_devices)
        return false;
    bool good = true;
    uint64_t hosts = 0, devices = 0;
    for (size_t i = 0; i < count; i++) {
        tables->first_hosts[i] = (uint32_t)hosts;
        tables->first_devices[i] = (uint32_t)devices;
        good &= parse_group(b, i, groups[i]);
        if (good && devices <= TOPO_MAX_RANKS) {
            hosts += tables->groups[i].list.count;
            devices += (uint64_t)tables->groups[i].list.count * groups[i]->devices_per_host;
        }
    }
    if (devices > TOPO_MAX_RANKS)
        topo_report_add(b->report, "hosts: %" PRIu64 " devices are past the limit of %u in a job",
                        devices, TOPO_MAX_RANKS);
    if (!good || devices > TOPO_MAX_RANKS || !init_index(b, &tables->hosts, hosts))
        return false;
    b->devices->named = true;
    b->devices->count = (uint32_t)devices;
    b->devices->host_count = (uint32_t)hosts;
    index_groups(b);
    return true;
}

/* With hosts, `devices` needs only its name. What more it says must be true. */
static void check_against_groups(const builder *b,
                                 const Topod__V1__DeviceConfigurationProto *config) {
    const topo_devices *devices = b->devices;
    if (config->num_devices && (int64_t)config->num_devices != devices->count)
        topo_report_add(b->report,
                        "devices: num_devices is %d, but the hosts have %u; leave it out",
                        config->num_devices, devices->count);
    bool same = !config->n_device || config->n_device == devices->count;
    for (uint32_t i = 0; same && i < config->n_device; i++) {
        char name[TOPO_MAX_NAME + 1];
        size_t size = topo_devices_name(devices, i, name);
        same = strlen(config->device[i]) == size && topo_host_same(name, config->device[i], size);
    }
    if (!same)
        topo_report_add(b->report, "devices: the names in `device` are not those that `hosts` "
                                   "gives; list one or the other");
}

/* Listed devices. */

static bool check_listed(char *const *names, size_t count, topo_report *report) {
    size_t before = report->count;
    bool with_hosts = topo_device_host_length(names[0]) > 0, mixed = false;
    for (size_t i = 0; i < count; i++) {
        size_t size = strlen(names[i]), host = topo_device_host_length(names[i]);
        if (!size)
            topo_report_add(report, "devices: device[%zu] has an empty name", i);
        else if (size > TOPO_MAX_NAME)
            topo_report_add(report, "devices: device[%zu] is past the limit of %u bytes", i,
                            TOPO_MAX_NAME);
        else if (host > TOPO_MAX_HOST_NAME)
            topo_report_add(report,
                            "devices: the host of device[%zu] is past the limit of %u bytes", i,
                            TOPO_MAX_HOST_NAME);
        else if (!mixed && *names[0] && (host > 0) != with_hosts) {
            topo_report_add(report,
                            "devices: \"%.*s\" has a host and \"%.*s\" has none; name all as "
                            "HOST/DEVICE, or none",
                            TOPO_QUOTED(names[with_hosts ? 0 : i]),
                            TOPO_QUOTED(names[with_hosts ? i : 0]));
            mixed = true;
        }
    }
    return report->count == before;
}

static void index_listed(const builder *b, uint32_t device, uint32_t host, const char *label) {
    uint32_t other;
    if (topo_devices_search_listed(b->devices, host, label, &other))
        topo_report_add(b->report, "devices: device %s is listed twice", b->tables->listed[device]);
    else
        topo_index_add(&b->tables->by_name, topo_devices_label_hash(b->devices, host, label),
                       device);
}

/* A host's name is read from the first of its devices in by_host. Until all are counted, that one
 * is all that by_host has of each host. */
static void seat_listed(const builder *b, uint32_t device, uint32_t *host_sizes) {
    topo_device_tables *tables = b->tables;
    const char *name = tables->listed[device];
    size_t size = topo_device_host_length(name);
    uint32_t found[2];
    if (!topo_devices_search_hosts(b->devices, &tables->hosts, name, size, found)) {
        found[0] = b->devices->host_count++;
        tables->host_starts[found[0]] = found[0];
        tables->by_host[found[0]] = device;
        index_host(b, found[0], name, size, b->devices->count);
    }
    tables->seats[device] = (topo_seat){found[0], host_sizes[found[0]]++};
    index_listed(b, device, found[0], name + size + 1);
}

static void init_listed_hosts(const builder *b) {
    topo_device_tables *tables = b->tables;
    uint32_t count = b->devices->count;
    uint32_t *host_sizes = NEW_TABLE(b, uint32_t, count);
    tables->seats = NEW_TABLE(b, topo_seat, count);
    tables->host_starts = NEW_TABLE(b, uint32_t, count + 1);
    tables->by_host = NEW_TABLE(b, uint32_t, count);
    if (!host_sizes || !tables->seats || !tables->host_starts || !tables->by_host ||
        !init_index(b, &tables->hosts, count))
        return;
    for (uint32_t device = 0; device < count; device++)
        seat_listed(b, device, host_sizes);
    for (uint32_t host = 0; host < b->devices->host_count; host++)
        tables->host_starts[host + 1] = tables->host_starts[host] + host_sizes[host];
    for (uint32_t device = 0; device < count; device++) {
        topo_seat seat = tables->seats[device];
        tables->by_host[tables->host_starts[seat.host] + seat.local] = device;
    }
}

static void init_listed(const builder *b, char *const *names, size_t count) {
    if (!check_listed(names, count, b->report) || !init_index(b, &b->tables->by_name, count))
        return;
    b->devices->named = true;
    b->devices->count = (uint32_t)count;
    b->tables->listed = names;
    if (topo_device_host_length(names[0]))
        init_listed_hosts(b);
    else
        for (uint32_t device = 0; device < count; device++)
            index_listed(b, device, TOPO_NO_HOST, names[device]);
}

static void init_configured(const builder *b, const Topod__V1__DeviceConfigurationProto *config) {
    int32_t count = config->num_devices;
    uint32_t ranks = b->devices->rank_count;
    if (count > (int32_t)TOPO_MAX_RANKS)
        topo_report_add(b->report, "devices: num_devices is %d, past the limit of %u in a job",
                        count, TOPO_MAX_RANKS);
    else if (count < (int32_t)TOPO_MAX(ranks, 1))
        topo_report_add(b->report, "devices: num_devices is %d, but the job needs %u, one a rank",
                        count, TOPO_MAX(ranks, 1));
    else
        b->devices->count = (uint32_t)count;
    if (config->n_device && (int64_t)config->n_device != count)
        topo_report_add(b->report, "devices: num_devices is %d, but `device` lists %zu", count,
                        config->n_device);
    if (config->n_device && config->n_device <= TOPO_MAX_RANKS)
        init_listed(b, config->device, config->n_device);
}

static uint32_t count_nodes(const topo_devices *devices) {
    uint32_t nodes = devices->host_count;
    while (nodes && !topo_devices_ranks_on(devices, nodes - 1))
        nodes--;
    return nodes;
}

void topo_devices_init(topo_devices *devices, const Topod__V1__DeviceConfigurationProto *config,
                       Topod__V1__HostGroup *const *groups, size_t group_count, uint32_t rank_count,
                       topo_arena *arena, topo_report *report) {
    *devices = (topo_devices){config ? config->name : "default", .rank_count = rank_count};
    builder b = {devices, NULL, arena, report};
    if (!*devices->name)
        topo_report_add(report, "devices: name is required");
    else if (strlen(devices->name) > TOPO_MAX_NAME)
        topo_report_add(report, "devices: name is past the limit of %u bytes", TOPO_MAX_NAME);
    devices->tables = b.tables = NEW_TABLE(&b, topo_device_tables, 1);
    if (!b.tables)
        return;
    b.tables->seed = topo_index_seed(b.tables);

    if (!group_count && !config) {
        devices->count = rank_count;
    } else if (!group_count) {
        init_configured(&b, config);
    } else if (init_groups(&b, groups, group_count)) {
        if (devices->count < rank_count)
            topo_report_add(report, "hosts: they have %u devices, but the job needs %u, one a rank",
                            devices->count, rank_count);
        if (config)
            check_against_groups(&b, config);
    }
    devices->node_count = count_nodes(devices);
}
