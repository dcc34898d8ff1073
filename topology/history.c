#include "topology/history.h"

#include <string.h>

#include "topology/assign.h"
#include "topology/hostmap.h"
#include "topology/hostname.h"

bool topo_history_barred(topo_map *map, const topo_assignment *assignment, topo_arena *arena) {
    for (size_t i = 0; assignment && i < assignment->n_replacements; i++) {
        topo_replacement *replacement = assignment->replacements[i];
        if (replacement->automatic)
            continue;
        if (!topo_hostmap_put(map, replacement->old_host, replacement, arena))
            return false;
        topo_hostmap_remove(map, replacement->new_host);
    }
    return true;
}

uint64_t topo_history_serial(const topo_assignment *assignment) {
    for (size_t i = assignment ? assignment->n_replacements : 0; i--;)
        if (assignment->replacements[i]->automatic)
            return assignment->replacements[i]->serial;
    return 0;
}

/* The same for a dotted name and its short form. */
static uint64_t hash_of(const topo_history *history, const char *name) {
    size_t size = strnlen(name, TOPO_MAX_HOST_NAME), label = topo_host_short_length(name, size);
    return topo_host_hash(history->seed, name, label ? label : size);
}

static bool index_barred(topo_history *history, const topo_assignment *assignment,
                         const topo_map *barred, topo_arena *arena) {
    history->barred = TOPO_ARENA_NEW(arena, const topo_replacement *, barred->count);
    if (!history->barred || !topo_index_init(&history->barred_index, barred->count, arena))
        return false;
    history->seed = topo_index_seed(history->barred);
    for (size_t i = 0; i < assignment->n_replacements; i++) {
        const topo_replacement *replacement = assignment->replacements[i];
        if (topo_hostmap_get(barred, replacement->old_host) != replacement)
            continue;
        topo_index_add(&history->barred_index, hash_of(history, replacement->old_host),
                       (uint32_t)history->barred_count);
        history->barred[history->barred_count++] = replacement;
    }
    return true;
}

static bool note_hosts(topo_history *history, const topo_assignment *assignment,
                       const topo_devices *devices, topo_arena *arena) {
    if (!(history->hosts = TOPO_ARENA_NEW(arena, topo_host_history, devices->host_count)))
        return false;
    for (size_t i = 0; i < assignment->n_replacements; i++) {
        const topo_replacement *replacement = assignment->replacements[i];
        uint32_t host;
        if (replacement->automatic &&
            topo_devices_find_host(devices, replacement->old_host, &host, NULL))
            history->hosts[host] = (topo_host_history){.vacated = replacement->serial};
        if (topo_devices_find_host(devices, replacement->new_host, &host, NULL))
            history->hosts[host].stand_in = replacement->automatic;
    }
    return true;
}

bool topo_history_init(topo_history *history, const topo_assignment *assignment,
                       const topo_devices *devices, topo_arena *arena) {
    *history = (topo_history){.serial = topo_history_serial(assignment)};
    topo_arena scratch = {0};
    topo_map barred = {0};
    bool ok = topo_history_barred(&barred, assignment, &scratch) &&
              (!barred.count || index_barred(history, assignment, &barred, arena)) &&
              (!history->serial || note_hosts(history, assignment, devices, arena));
    topo_map_fini(&barred);
    topo_arena_fini(&scratch);
    return ok;
}

bool topo_history_trim(topo_assignment *assignment, uint64_t since, const topo_map *hosts,
                       topo_arena *arena) {
    topo_map left = {0}, came = {0};
    size_t first = assignment->n_replacements, remembered = 0;
    bool ok = true;
    for (size_t i = first; ok && i--;) {
        topo_replacement *entry = assignment->replacements[i];
        bool last_to_leave = entry->automatic && !topo_hostmap_get(&left, entry->old_host);
        bool stands_in =
            topo_hostmap_get(hosts, entry->new_host) && !topo_hostmap_get(&came, entry->new_host);
        ok = topo_hostmap_put(&came, entry->new_host, entry, arena) &&
             (!last_to_leave || topo_hostmap_put(&left, entry->old_host, entry, arena));
        if (!entry->automatic || entry->serial > since || stands_in ||
            (last_to_leave && remembered++ < TOPO_REMEMBERED_REPLACEMENTS))
            assignment->replacements[--first] = entry;
        else if (last_to_leave)
            assignment->forgotten = TOPO_MAX(assignment->forgotten, entry->serial);
    }
    assignment->replacements += first;
    assignment->n_replacements -= first;
    topo_map_fini(&left);
    topo_map_fini(&came);
    return ok;
}

const topo_replacement *topo_assign_barring(const topo_job *job, const char *name) {
    const topo_history *history = &job->history;
    if (!history->barred_count)
        return NULL;
    /* A host that the job lists is not mistaken for a barred one with the same short name. */
    uint32_t number;
    topo_host host;
    bool listed = topo_devices_find_host(&job->devices, name, &number, NULL);
    if (listed) {
        topo_devices_host(&job->devices, number, &host);
        name = host.name;
    }
    const topo_replacement *found = NULL;
    topo_probe probe = topo_index_probe(&history->barred_index, hash_of(history, name));
    while (topo_index_next(&history->barred_index, &probe, &number)) {
        topo_host_match match = topo_host_compare(history->barred[number]->old_host, name);
        if (match == TOPO_HOST_SAME)
            return history->barred[number];
        if (match == TOPO_HOST_SHORT && !listed)
            found = history->barred[number];
    }
    return found;
}

bool topo_assign_is_stand_in(const topo_job *job, uint32_t host) {
    return job->history.hosts && host < job->devices.node_count &&
           job->history.hosts[host].stand_in;
}
