#include "topology/scope.h"

#include <stdlib.h>
#include <string.h>

#include "topology/device_tables.h"
#include "topology/numbers.h"

/* Whether some host has lost its ranks since `from`, and `later` no longer knows which. */
static bool forgets(const topo_job *later, const topo_job *from) {
    return later->assignment && later->assignment->forgotten > from->history.serial;
}

uint32_t topo_rank_before(const topo_job *from, const topo_job *to, uint32_t rank) {
    if (to->history.serial > from->history.serial && to->devices.host_count &&
        (forgets(to, from) ||
         to->history.hosts[topo_devices_seat(&to->devices, rank).host].vacated >
             from->history.serial))
        return TOPO_NO_RANK;
    if (from->devices.named && to->devices.named) {
        char name[TOPO_MAX_NAME + 1];
        topo_devices_name(&to->devices, rank, name);
        if (!topo_devices_find(&from->devices, name, &rank, NULL))
            return TOPO_NO_RANK;
    }
    return rank < from->layout.rank_count ? rank : TOPO_NO_RANK;
}

const topo_rank_range *topo_scope_from(const topo_scope *scope, uint32_t rank) {
    size_t at = topo_count_below(scope->ranges, scope->count, sizeof *scope->ranges, rank);
    return scope->ranges + (at && scope->ranges[at - 1].end > rank ? at - 1 : at);
}

static bool reserve(topo_scope *scope, size_t capacity, topo_arena *arena) {
    *scope = (topo_scope){TOPO_ARENA_NEW(arena, topo_rank_range, capacity)};
    return scope->ranges;
}

static void append(topo_scope *scope, uint32_t first, uint32_t end) {
    if (first >= end)
        return;
    if (scope->count && scope->ranges[scope->count - 1].end == first)
        scope->ranges[scope->count - 1].end = end;
    else
        scope->ranges[scope->count++] = (topo_rank_range){first, end};
}

/* Each range of `lost` cuts at most one more range out of those that a scope is given. */
static void append_live(topo_scope *scope, uint32_t first, uint32_t end, const topo_scope *lost) {
    for (const topo_rank_range *gap = topo_scope_from(lost, first);
         gap < lost->ranges + lost->count && gap->first < end; gap++) {
        append(scope, first, gap->first);
        first = gap->end;
    }
    append(scope, first, end);
}

#define MARK_VACATED 4u

/* Sets `bit` in the marks of the hosts of `from` that an operator has replaced in `later` and not
 * let back in, and MARK_VACATED in those that have lost their ranks in between. */
static void mark_replaced(uint8_t *marks, uint8_t bit, const topo_job *from,
                          const topo_job *later) {
    if (forgets(later, from))
        memset(marks, MARK_VACATED, from->devices.host_count);
    for (size_t i = 0; i < later->assignment->n_replacements; i++) {
        const topo_replacement *swap = later->assignment->replacements[i];
        uint32_t host;
        if (swap->automatic && swap->serial <= from->history.serial)
            continue;
        if (topo_devices_find_host(&from->devices, swap->old_host, &host, NULL))
            marks[host] |= swap->automatic ? MARK_VACATED : bit;
        if (!swap->automatic && topo_devices_find_host(&from->devices, swap->new_host, &host, NULL))
            marks[host] &= (uint8_t)~bit;
    }
}

static bool collect_marked(topo_scope *lost, const topo_devices *devices, const uint8_t *marks,
                           topo_arena *arena) {
    size_t count = 0;
    for (uint32_t host = 0; host < devices->node_count; host++)
        count += marks[host] ? topo_devices_ranks_on(devices, host) : 0;
    uint32_t *ranks = TOPO_ARENA_NEW(arena, uint32_t, count), *end = ranks;
    if (!ranks || !reserve(lost, count, arena))
        return false;
    for (uint32_t host = 0; host < devices->node_count; host++)
        for (uint32_t local = 0; marks[host] && local < topo_devices_ranks_on(devices, host);
             local++)
            *end++ = topo_devices_at(devices, (topo_seat){host, local});
    qsort(ranks, count, sizeof *ranks, topo_compare_u32);
    for (size_t i = 0; i < count; i++)
        append(lost, ranks[i], ranks[i] + 1);
    return true;
}

bool topo_scope_lost(topo_scope *lost, const topo_job *from, const topo_job *const later[2],
                     topo_arena *arena) {
    uint8_t *marks = NULL;
    for (size_t i = 0; i < 2; i++) {
        if (!later[i] || !later[i]->assignment || !later[i]->assignment->n_replacements)
            continue;
        marks = marks ? marks : TOPO_ARENA_NEW(arena, uint8_t, from->devices.host_count);
        if (!marks)
            return false;
        mark_replaced(marks, (uint8_t)(1 << i), from, later[i]);
    }
    return marks ? collect_marked(lost, &from->devices, marks, arena) : reserve(lost, 0, arena);
}

bool topo_scope_live(topo_scope *live, const topo_job *from, const topo_scope *lost,
                     topo_arena *arena) {
    if (!reserve(live, lost->count + 1, arena))
        return false;
    append_live(live, 0, from->layout.rank_count, lost);
    return true;
}

static bool scope_of_host(topo_scope *scope, const topo_devices *from, uint32_t host,
                          const topo_scope *lost, topo_arena *arena) {
    uint32_t count = topo_devices_ranks_on(from, host);
    if (!reserve(scope, count, arena))
        return false;
    for (uint32_t local = 0; local < count; local++) {
        uint32_t rank = topo_devices_at(from, (topo_seat){host, local});
        append_live(scope, rank, rank + 1, lost);
    }
    return true;
}

static bool lies_within(const Topod__V1__HostGroup *group, char *const *location, size_t levels) {
    size_t same = 0;
    while (same < TOPO_MIN(levels, group->n_location) &&
           strcmp(group->location[same], location[same]) == 0)
        same++;
    return same == levels;
}

static bool scope_of_place(topo_scope *scope, const topo_devices *from, char *const *location,
                           size_t levels, const topo_scope *lost, topo_arena *arena) {
    const topo_device_tables *tables = from->tables;
    if (!reserve(scope, (size_t)tables->group_count + lost->count, arena))
        return false;
    for (uint32_t i = 0; i < tables->group_count; i++) {
        uint32_t end = i + 1 < tables->group_count ? tables->first_devices[i + 1] : from->count;
        if (lies_within(tables->groups[i].spec, location, levels))
            append_live(scope, tables->first_devices[i], TOPO_MIN(end, from->rank_count), lost);
    }
    return true;
}

/* Where the new revision does not say where the device is, the old one may. */
bool topo_scope_around(topo_surroundings *out, const topo_job *from, const topo_job *to,
                       uint32_t rank, const topo_scope *lost, topo_arena *arena) {
    const topo_devices *old = &from->devices;
    const topo_devices *known = to->devices.named ? &to->devices : old;
    out->count = 0;
    if (!known->host_count || rank >= known->count)
        return true;
    topo_host place;
    uint32_t host;
    topo_devices_host(known, topo_devices_seat(known, rank).host, &place);
    if (topo_devices_find_host(old, place.name, &host, NULL)) {
        if (!scope_of_host(&out->scopes[out->count++], old, host, lost, arena))
            return false;
        if (!place.location_count)
            topo_devices_host(old, host, &place);
    }
    for (size_t levels = place.location_count; levels; levels--)
        if (!scope_of_place(&out->scopes[out->count++], old, place.location, levels, lost, arena))
            return false;
    return true;
}
