#include "server/membership/describe.h"

#include <stdlib.h>

#include "server/membership/copy.h"
#include "topology/assign.h"
#include "topology/hostlist.h"
#include "topology/hostmap.h"
#include "topology/hostname.h"

#define MAX_LIST_BYTES ((size_t)256 << 10)
#define MAX_LINE_LIST_BYTES 120

/* The most of a list with commas that fits `room` and is still a list, but for a bracket. */
static size_t fitting_size(const char *list, size_t size, size_t room) {
    const char *comma = size > room ? memrchr(list, ',', room) : NULL;
    return comma ? (size_t)(comma - list) : size;
}

static bool bracket_is_open(const char *list, size_t size) {
    const char *open = memrchr(list, '[', size);
    return open && !memchr(open, ']', size - (size_t)(open - list));
}

/* Moves `list` into `arena`. One that is too long is cut between two of its items. */
static char *take_list(topo_buf *list, bool *truncated, topo_arena *arena) {
    const char *text = topo_buf_text(list);
    size_t size = fitting_size(text, list->size, MAX_LIST_BYTES);
    const char *open = bracket_is_open(text, size) ? memrchr(text, '[', size) : NULL;
    /* The bracket is closed as it would have been, with the rest of its name. */
    const char *close = open ? strchrnul(open, ']') : "";
    char *copy =
        topo_arena_printf(arena, "%.*s%.*s", (int)size, text, (int)strcspn(close, ",["), close);
    *truncated |= size < list->size;
    arena->failed |= list->failed;
    topo_buf_fini(list);
    return copy ? copy : "";
}

static const char *for_a_line(const char *list, topo_arena *arena) {
    size_t size = fitting_size(list, strlen(list), MAX_LINE_LIST_BYTES);
    const char *cut = !list[size] ? list
                                  : topo_arena_printf(arena, "%.*s,...%s", (int)size, list,
                                                      bracket_is_open(list, size) ? "]" : "");
    return cut ? cut : "";
}

/* Hosts and ranks mostly come in order already. */
static void sort(void *items, size_t count, size_t size,
                 int (*compare)(const void *, const void *)) {
    const char *bytes = items;
    size_t next = 1;
    while (next < count && compare(bytes + (next - 1) * size, bytes + next * size) <= 0)
        next++;
    if (next < count)
        qsort(items, count, size, compare);
}

static int compare_names(const void *a, const void *b) {
    return topo_natural_compare(*(const char *const *)a, *(const char *const *)b);
}

/* Sorts `names`. */
static Topod__V1__HostSet *set_of_names(const char **names, size_t count, topo_arena *arena) {
    Topod__V1__HostSet *set = TOPO_ARENA_NEW(arena, Topod__V1__HostSet, 1);
    if (arena->failed)
        return NULL;
    topod__v1__host_set__init(set);
    sort(names, count, sizeof *names, compare_names);
    topo_buf list = {0};
    topo_hostlist_compress(&list, names, count);
    bool truncated = false;
    set->count = (uint32_t)count;
    set->names = take_list(&list, &truncated, arena);
    set->truncated = truncated;
    return set;
}

static const char *seat_name(const topo_devices *devices, uint32_t seat, topo_arena *arena) {
    topo_host host;
    topo_devices_host(devices, seat, &host);
    return topo_arena_strdup(arena, host.name);
}

static int compare_ranks(const void *a, const void *b) {
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

static void append_ranks(topo_buf *out, const topo_devices *devices, const uint32_t *seats,
                         size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += topo_devices_ranks_on(devices, seats[i]);
    uint32_t *ranks = malloc((total + 1) * sizeof *ranks);
    if (!ranks) {
        out->failed = true;
        return;
    }

    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t locals = topo_devices_ranks_on(devices, seats[i]);
        for (uint32_t local = 0; local < locals; local++)
            ranks[size++] = topo_devices_at(devices, (topo_seat){seats[i], local});
    }
    sort(ranks, size, sizeof *ranks, compare_ranks);
    topo_append_ranges(out, ranks, size);
    free(ranks);
}

Topod__V1__HostSet *srv_describe_seats(const topo_devices *devices, const uint32_t *seats,
                                       size_t count, topo_arena *arena) {
    const char **names = TOPO_ARENA_NEW(arena, const char *, count);
    for (size_t i = 0; names && i < count; i++)
        names[i] = seat_name(devices, seats[i], arena);
    Topod__V1__HostSet *set = set_of_names(names, count, arena);
    if (!set)
        return NULL;
    topo_buf ranks = {0};
    append_ranks(&ranks, devices, seats, count);
    bool truncated = set->truncated;
    set->ranks = take_list(&ranks, &truncated, arena);
    set->truncated = truncated;
    return set;
}

#define STATE(name) (1u << SRV_SEAT_##name)

static Topod__V1__HostSet *set_of_states(const srv_roster *roster, unsigned states,
                                         topo_arena *arena) {
    const topo_devices *devices = &roster->job->devices;
    uint32_t *seats = TOPO_ARENA_NEW(arena, uint32_t, devices->node_count);
    size_t count = 0;
    for (uint32_t seat = 0; seats && seat < devices->node_count; seat++) {
        if (states >> roster->seats[seat].state & 1)
            seats[count++] = seat;
    }
    return srv_describe_seats(devices, seats, count, arena);
}

static Topod__V1__HostSet *set_of_claims(const srv_roster *roster, bool with_ranks_too,
                                         topo_arena *arena) {
    const char **names = TOPO_ARENA_NEW(arena, const char *, roster->found.standing);
    size_t count = 0;
    TOPO_LIST_FOREACH (link, &roster->claims) {
        const srv_claim *claim = TOPO_CONTAINER_OF(link, srv_claim, link);
        if (!names || claim->verdict != SRV_CLAIM_STANDS ||
            (!with_ranks_too && srv_roster_holds_ranks(roster, claim)))
            continue;
        names[count++] = claim->seat == SRV_NO_SEAT
                             ? claim->record->host->name
                             : seat_name(&roster->job->devices, claim->seat, arena);
    }
    return set_of_names(names, count, arena);
}

const char *srv_describe_present(const srv_roster *roster, topo_arena *arena) {
    const Topod__V1__HostSet *set = set_of_claims(roster, true, arena);
    return set ? for_a_line(set->names, arena) : "";
}

static const char *describe_wait(const srv_roster *roster, topo_arena *arena) {
    uint32_t lacking = roster->job->layout.rank_count - roster->found.present_ranks;
    if (!topo_spec_is_dealt(roster->job->spec) && !srv_roster_assigned(roster))
        return "; its devices have no hosts";
    if (!srv_roster_assigned(roster))
        return !lacking ? "; about to be dealt"
                        : topo_arena_printf(arena, "; waiting for hosts with %u more device%s",
                                            lacking, lacking == 1 ? "" : "s");
    const Topod__V1__HostSet *empty = set_of_states(roster, STATE(MISSING) | STATE(UNKNOWN), arena);
    if (!empty || !empty->count)
        return lacking ? "; the last run has finished" : "";
    return topo_arena_printf(arena, "; missing %s (rank%s %s)", for_a_line(empty->names, arena),
                             strpbrk(empty->ranks, ",-") ? "s" : "",
                             for_a_line(empty->ranks, arena));
}

Topod__V1__Readiness *srv_describe_readiness(const srv_roster *roster, topo_arena *arena) {
    Topod__V1__Readiness *readiness = TOPO_ARENA_NEW(arena, Topod__V1__Readiness, 1);
    const char *wait = roster->trouble
                           ? topo_arena_printf(arena, "; held up, as %s", roster->trouble)
                           : describe_wait(roster, arena);
    if (arena->failed)
        return NULL;
    topod__v1__readiness__init(readiness);
    readiness->ready = roster->found.ready;
    readiness->present_ranks = roster->found.present_ranks;
    readiness->summary = topo_arena_printf(arena, "%u/%u ranks%s", readiness->present_ranks,
                                           roster->job->layout.rank_count, wait);
    return readiness;
}

/* ---- Refusals ---- */

static void note_refusals(topo_map *latest, Topod__V1__Refusal *const *refusals, size_t count,
                          topo_arena *arena) {
    for (size_t i = 0; i < count; i++) {
        const Topod__V1__Refusal *known = topo_hostmap_get(latest, refusals[i]->host);
        if (!known || known->unix_ms < refusals[i]->unix_ms)
            arena->failed |= !topo_hostmap_put(latest, refusals[i]->host, refusals[i], arena);
    }
}

static void note_replacements(topo_map *latest, const srv_roster *roster, topo_arena *arena) {
    TOPO_MAP_FOREACH (entry, &roster->barred) {
        const srv_replacement *replacement = entry->value;
        Topod__V1__Refusal *refusal = TOPO_ARENA_NEW(arena, Topod__V1__Refusal, 1);
        if (!refusal)
            return;
        topod__v1__refusal__init(refusal);
        refusal->host = replacement->old_host;
        refusal->reason = topo_arena_printf(arena, "replaced by %s", replacement->new_host);
        note_refusals(latest, &refusal, 1, arena);
    }
}

static int compare_refusals(const void *left, const void *right) {
    const Topod__V1__Refusal *a = *(Topod__V1__Refusal *const *)left;
    const Topod__V1__Refusal *b = *(Topod__V1__Refusal *const *)right;
    if (a->unix_ms != b->unix_ms)
        return a->unix_ms > b->unix_ms ? -1 : 1;
    return topo_natural_compare(a->host, b->host);
}

static void describe_refusals(Topod__V1__GetStatusResponse *status, const srv_roster *roster,
                              topo_map *latest, topo_arena *arena) {
    status->refusals = TOPO_ARENA_NEW(arena, Topod__V1__Refusal *, latest->count);
    const char **names = TOPO_ARENA_NEW(arena, const char *, latest->count);
    if (arena->failed)
        return;
    TOPO_MAP_FOREACH (entry, latest)
        status->refusals[status->n_refusals++] = entry->value;
    qsort(status->refusals, status->n_refusals, sizeof *status->refusals, compare_refusals);
    status->n_refusals = TOPO_MIN(status->n_refusals, SRV_MAX_REFUSALS);

    TOPO_LIST_FOREACH (link, &roster->claims) {
        const srv_claim *claim = TOPO_CONTAINER_OF(link, srv_claim, link);
        if (claim->verdict == SRV_CLAIM_STANDS)
            topo_hostmap_remove(latest, claim->record->host->name);
    }
    size_t count = 0;
    TOPO_MAP_FOREACH (entry, latest) {
        const Topod__V1__Refusal *refusal = entry->value;
        if (!refusal->second_claimant || topo_hostmap_get(&roster->barred, refusal->host))
            names[count++] = refusal->host;
    }
    status->refused = set_of_names(names, count, arena);
}

Topod__V1__GetStatusResponse *srv_describe_status(const srv_roster *roster,
                                                  Topod__V1__Refusal *const *own, size_t own_count,
                                                  topo_arena *arena) {
    topo_arena scratch = {0};
    Topod__V1__GetStatusResponse status = TOPOD__V1__GET_STATUS_RESPONSE__INIT;
    status.rank_count = roster->job->layout.rank_count;
    status.assigned = srv_roster_assigned(roster);
    status.readiness = srv_describe_readiness(roster, &scratch);
    Topod__V1__HostSet *joined = set_of_claims(roster, false, &scratch);
    Topod__V1__HostSet *seated = set_of_states(roster, STATE(PRESENT), &scratch);
    status.present = status.assigned ? seated : joined;
    status.spare = status.assigned ? joined : seated;
    status.missing = set_of_states(roster, STATE(MISSING), &scratch);
    status.unknown = set_of_states(roster, STATE(UNKNOWN), &scratch);
    status.done = set_of_states(roster, STATE(DONE), &scratch);
    status.run = roster->run->run;
    if (roster->found.first)
        status.fingerprint = roster->found.first->record->host->fingerprint;

    topo_map latest = {0};
    note_refusals(&latest, own, own_count, &scratch);
    TOPO_MAP_FOREACH (entry, &roster->parts) {
        const srv_presence_record *record = ((const srv_part *)entry->value)->record;
        note_refusals(&latest, record->refusals, record->n_refusals, &scratch);
    }
    note_replacements(&latest, roster, &scratch);
    describe_refusals(&status, roster, &latest, &scratch);
    topo_map_fini(&latest);

    arena->failed |= scratch.failed;
    Topod__V1__GetStatusResponse *copy = arena->failed ? NULL : srv_copy_into(&status.base, arena);
    topo_arena_fini(&scratch);
    return copy;
}
