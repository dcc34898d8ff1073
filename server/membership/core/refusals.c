#include "server/membership/core/refusals.h"

#include "rpc/copy.h"
#include "server/membership/core/presence.h"
#include "server/membership/core/trouble.h"
#include "topology/hostmap.h"
#include "topology/hostname.h"

/* Each write doubles the pause before the next, until there has been a quiet time. */
#define FIRST_PAUSE_MS 250
#define MAX_PAUSE_MS 30000

static void schedule(srv_members *members) {
    srv_presence *presence = &members->presence;
    srv_forget_status(members);
    if (presence->refusals_due_ms != SRV_NEVER)
        return;
    if (members->now.ms > presence->refusals_marked_ms + 2 * presence->refusals_pause_ms)
        presence->refusals_pause_ms = 0;
    presence->refusals_due_ms = presence->refusals_marked_ms + presence->refusals_pause_ms;
    presence->refusals_pause_ms =
        TOPO_MIN(TOPO_MAX(2 * presence->refusals_pause_ms, FIRST_PAUSE_MS), MAX_PAUSE_MS);
}

static void remove_at(srv_members *members, size_t index) {
    srv_presence *presence = &members->presence;
    Topod__V1__Refusal **list = presence->refusals;
    rpc_copy_free(list[index]);
    memmove(&list[index], &list[index + 1], (--presence->refusal_count - index) * sizeof *list);
    schedule(members);
}

void srv_refusals_add(srv_members *members, const char *host, const char *reason,
                      bool second_claimant) {
    srv_presence *presence = &members->presence;
    Topod__V1__Refusal refusal = TOPOD__V1__REFUSAL__INIT;
    refusal.host = (char *)host;
    refusal.reason = (char *)reason;
    refusal.second_claimant = second_claimant;
    refusal.unix_ms = members->now.unix_ms;
    Topod__V1__Refusal *copy = rpc_copy_new(&refusal.base), **list = presence->refusals;
    if (!copy)
        return;
    size_t old = 0;
    while (old < presence->refusal_count && topo_natural_compare(list[old]->host, host) != 0)
        old++;
    if (old == SRV_MAX_REFUSALS)
        old = 0;
    if (old < presence->refusal_count)
        remove_at(members, old);
    list[presence->refusal_count++] = copy;
    schedule(members);
    srv_wake_at(members, 0);
}

void srv_refusals_forget_admitted(srv_members *members) {
    srv_presence *presence = &members->presence;
    if (!presence->refusal_count)
        return;
    topo_arena arena = {0};
    topo_map refused = {0};
    for (size_t i = 0; i < presence->refusal_count; i++)
        srv_refusals_note(&refused, presence->refusals[i], &arena);
    TOPO_LIST_FOREACH (link, &members->claims) {
        const srv_claim *claim = SRV_CLAIM_AT(link);
        const Topod__V1__Refusal *refusal = topo_hostmap_get(&refused, claim->record->host->name);
        if (refusal && claim->verdict == SRV_CLAIM_STANDS &&
            claim->record->join_unix_ms >= refusal->unix_ms)
            topo_hostmap_remove(&refused, refusal->host);
    }
    for (size_t i = presence->refusal_count; !arena.failed && i--;) {
        if (!topo_hostmap_get(&refused, presence->refusals[i]->host))
            remove_at(members, i);
    }
    topo_map_fini(&refused);
    topo_arena_fini(&arena);
}

void srv_refusals_forget_all(srv_members *members) {
    while (members->presence.refusal_count)
        remove_at(members, members->presence.refusal_count - 1);
}

void srv_refusals_note(topo_map *latest, Topod__V1__Refusal *refusal, topo_arena *arena) {
    const Topod__V1__Refusal *known = topo_hostmap_get(latest, refusal->host);
    if (!known || known->unix_ms < refusal->unix_ms)
        arena->failed |= !topo_hostmap_put(latest, refusal->host, refusal, arena);
}

void srv_refusals_collect(const srv_members *members, topo_map *latest, topo_arena *arena) {
    const srv_presence *own = &members->presence;
    for (size_t i = 0; i < own->refusal_count; i++)
        srv_refusals_note(latest, own->refusals[i], arena);
    TOPO_MAP_FOREACH (entry, &members->parts) {
        const srv_part *part = entry->value;
        if (own->page_count && strcmp(part->key, own->pages[SRV_REFUSALS_PAGE]->key) == 0)
            continue;
        for (size_t i = 0; i < part->record->n_refusals; i++)
            srv_refusals_note(latest, part->record->refusals[i], arena);
    }
}
