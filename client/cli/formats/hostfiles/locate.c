#include "client/cli/formats/hostfiles/locate.h"

#include <stdlib.h>

#include "client/cli/formats/hostfiles/hosts.h"
#include "topology/arrange.h"
#include "topology/hostname.h"

typedef struct node {
    struct node *next; /* in the order of the switches */
    const char *name;
    const cli_switch *leaf;
    size_t leaf_number;
    bool short_name_shared;
} node;

typedef struct {
    const cli_reader *reader;
    topo_map by_name, by_short_name;
    node *first;
} directory;

static void add_short_name(directory *d, node *n, size_t size) {
    size_t length = topo_host_short_length(n->name, size);
    if (length == 0)
        return;
    node *other = cli_host_map_get(&d->by_short_name, n->name, length);
    if (other)
        other->short_name_shared = true;
    else
        cli_host_map_put(d->reader->arena, &d->by_short_name, n->name, length, n);
}

static void add_nodes(directory *d, const cli_switch *leaves) {
    node **tail = &d->first;
    size_t number = 0;
    for (const cli_switch *leaf = leaves; leaf; leaf = leaf->next, number++) {
        for (uint32_t i = 0; i < leaf->nodes.count; i++) {
            char name[TOPO_MAX_HOST_NAME + 1];
            size_t size = topo_hostlist_name(&leaf->nodes, i, name);
            if (cli_host_map_get(&d->by_name, name, size))
                continue;
            node *n = *tail = CLI_ARENA_NEW(d->reader->arena, node, 1);
            *n = (node){NULL, cli_arena_printf(d->reader->arena, "%s", name), leaf, number};
            tail = &n->next;
            cli_host_map_put(d->reader->arena, &d->by_name, name, size, n);
            add_short_name(d, n, size);
        }
    }
}

/* Slurm's names are usually short, where a host file's may have a domain; or the reverse. */
static const node *find_node(const directory *d, const char *name) {
    size_t size = strlen(name), short_size = topo_host_short_length(name, size);
    const node *n = cli_host_map_get(&d->by_name, name, size);
    if (n)
        return n;
    if (short_size)
        return cli_host_map_get(&d->by_name, name, short_size);
    n = cli_host_map_get(&d->by_short_name, name, size);
    return n && !n->short_name_shared ? n : NULL;
}

static cli_listed_host host_at(const char *name, uint32_t devices, const node *n) {
    return (cli_listed_host){name, devices, n ? n->leaf->location : NULL,
                             n ? n->leaf->location_count : 0};
}

/* False if the spec has no valid layout, which the check of the whole spec will report. */
static bool find_layout(const Topod__V1__JobSpec *spec, topo_layout *layout) {
    topo_report report = {0};
    topo_layout_init(layout, spec, &report);
    bool valid = topo_report_clean(&report);
    topo_report_fini(&report);
    for (size_t i = 0; valid && i < spec->n_keep_together; i++)
        valid = topo_layout_find(layout, spec->keep_together[i]);
    return valid;
}

/* Lists the hosts that get ranks first, and then the others in their order. */
static bool set_hosts(const cli_reader *reader, Topod__V1__JobSpec *spec, cli_listed_host *hosts,
                      size_t count) {
    topo_candidates pool = {CLI_ARENA_NEW(reader->arena, topo_candidate, count), count};
    topo_candidates chosen = {0};
    for (size_t i = 0; i < count; i++)
        pool.at[i] = (topo_candidate){hosts[i].name, hosts[i].devices, hosts[i].location,
                                      hosts[i].location_count, (uint32_t)i + 1};
    topo_layout layout;
    if (find_layout(spec, &layout)) {
        topo_goals goals = topo_goals_of(spec, &layout);
        topo_buf lack = {0};
        if (topo_arrange_shortfall(&goals, pool, &lack))
            return cli_refuse(reader, "keep_together cannot be met: %s",
                              cli_arena_keep(reader->arena, &lack));
        if (!topo_arrange(&goals, pool, layout.rank_count, reader->arena, &chosen))
            cli_need(NULL);
    }
    cli_listed_host *ordered = CLI_ARENA_NEW(reader->arena, cli_listed_host, count), *out = ordered;
    for (const topo_candidate *host = chosen.at; out < ordered + chosen.count; host++) {
        *out = hosts[host->ordinal - 1];
        (out++)->devices = host->devices;
        hosts[host->ordinal - 1].name = NULL;
    }
    for (size_t i = 0; i < count; i++)
        if (hosts[i].name)
            *out++ = hosts[i];
    cli_set_hosts(reader->arena, spec, ordered, count);
    return true;
}

static bool take_every_node(const directory *d, uint32_t devices, Topod__V1__JobSpec *spec) {
    if (spec->devices && spec->devices->n_device)
        return cli_refuse(d->reader, "the spec lists its devices one by one, and only hosts have a "
                                     "location; give --hosts or --hostfile");
    if (!devices)
        return cli_refuse(d->reader, "name the job's hosts with --hosts or --hostfile, or give "
                                     "--devices-per-host N to take all of this file's");
    cli_listed_host *hosts = CLI_ARENA_NEW(d->reader->arena, cli_listed_host, d->by_name.count),
                    *out = hosts;
    for (const node *n = d->first; n; n = n->next)
        *out++ = host_at(n->name, devices, n);
    return set_hosts(d->reader, spec, hosts, d->by_name.count);
}

typedef struct {
    cli_listed_host host;
    size_t leaf_number; /* SIZE_MAX if the file lacks the host */
    size_t position;
} sorted_host;

static int by_leaf(const void *left, const void *right) {
    const sorted_host *a = left, *b = right;
    if (a->leaf_number != b->leaf_number)
        return a->leaf_number < b->leaf_number ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

static sorted_host *expand_hosts(const directory *d, const Topod__V1__JobSpec *spec,
                                 size_t *count) {
    topo_hostlist *lists = CLI_ARENA_NEW(d->reader->arena, topo_hostlist, spec->n_hosts);
    size_t total = 0;
    for (size_t g = 0; g < spec->n_hosts; g++) {
        if (!topo_hostlist_parse(&lists[g], spec->hosts[g]->names, d->reader->arena,
                                 d->reader->error))
            return NULL;
        if ((total += lists[g].count) > TOPO_MAX_RANKS) {
            (void)cli_refuse(d->reader, "a job has at most %u devices", TOPO_MAX_RANKS);
            return NULL;
        }
    }
    sorted_host *hosts = CLI_ARENA_NEW(d->reader->arena, sorted_host, total);
    *count = 0;
    for (size_t g = 0; g < spec->n_hosts; g++) {
        for (uint32_t i = 0; i < lists[g].count; i++, ++*count) {
            char name[TOPO_MAX_HOST_NAME + 1];
            topo_hostlist_name(&lists[g], i, name);
            const node *n = find_node(d, name);
            hosts[*count] = (sorted_host){host_at(cli_arena_printf(d->reader->arena, "%s", name),
                                                  spec->hosts[g]->devices_per_host, n),
                                          n ? n->leaf_number : SIZE_MAX, *count};
        }
    }
    return hosts;
}

static bool sort_hosts(const directory *d, Topod__V1__JobSpec *spec, cli_warnings *warnings) {
    size_t count, unknown = 0;
    sorted_host *sorted = expand_hosts(d, spec, &count);
    if (!sorted)
        return false;
    qsort(sorted, count, sizeof *sorted, by_leaf);
    cli_listed_host *hosts = CLI_ARENA_NEW(d->reader->arena, cli_listed_host, count);
    const char **names = CLI_ARENA_NEW(d->reader->arena, const char *, count);
    for (size_t i = 0; i < count; i++) {
        hosts[i] = sorted[i].host;
        if (!hosts[i].location)
            names[unknown++] = hosts[i].name;
    }
    topo_buf list = {0};
    topo_hostlist_compress(&list, names, unknown);
    const char *missing = cli_arena_keep(d->reader->arena, &list);
    if (unknown == count)
        return cli_refuse(d->reader, "no switch has any of the job's hosts, %.500s", missing);
    if (unknown)
        cli_arena_warn(d->reader->arena, warnings,
                       "no switch of the topology file has %.500s: placed last, with no location",
                       missing);
    return set_hosts(d->reader, spec, hosts, count);
}

bool cli_locate_hosts(const cli_reader *reader, const cli_switch *leaves, uint32_t devices_per_host,
                      Topod__V1__JobSpec *spec, cli_warnings *warnings) {
    directory d = {reader};
    add_nodes(&d, leaves);
    bool ok = spec->n_hosts ? sort_hosts(&d, spec, warnings)
                            : take_every_node(&d, devices_per_host, spec);
    topo_map_fini(&d.by_name);
    topo_map_fini(&d.by_short_name);
    return ok;
}
