#include "server/membership/core/hang/finding.h"

#include <inttypes.h>
#include <stdlib.h>

#include "topology/hostlist.h"

/* In bytes. A sentence has one short list, and must fit a run's cause. */
#define LONG_LIST 512
#define SHORT_LIST 48

static char *keep(topo_buf *text, topo_arena *arena) {
    char *kept = topo_arena_strdup(arena, topo_buf_text(text));
    arena->failed |= text->failed;
    topo_buf_fini(text);
    return kept;
}

static int compare_ranks(const void *a, const void *b) {
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

/* Sorts `ranks`. */
static char *list_ranks(uint32_t *ranks, size_t count, size_t most, topo_arena *arena) {
    topo_buf text = {0};
    qsort(ranks, count, sizeof *ranks, compare_ranks);
    topo_append_ranges(&text, ranks, count);
    const char *comma = text.size > most ? memrchr(text.data, ',', most - 3) : NULL;
    if (comma) {
        topo_buf_truncate(&text, (size_t)(comma + 1 - text.data));
        topo_buf_puts(&text, "...");
    }
    return keep(&text, arena);
}

static bool is_group_of(const topo_axis *axis, const uint32_t *ranks, uint32_t count) {
    bool same = axis->span.size == count;
    for (uint32_t i = 1; same && i < count; i++)
        same = topo_span_index(&axis->rest, ranks[i]) == topo_span_index(&axis->rest, ranks[0]);
    return same;
}

/* A layout has axes for experts even where the model has none, so such names come last. */
static const char *name_group(const srv_waits *waits, const uint32_t *ranks, uint32_t count) {
    const topo_layout *layout = &waits->world->job->layout;
    const char *name = count == waits->rank_count ? "world" : "";
    for (const topo_axis *axis = layout->axes; axis < layout->axes + layout->axis_count; axis++) {
        if (count == 1 || !is_group_of(axis, ranks, count))
            continue;
        if (axis->kind != TOPO_KIND_NONE && axis->kind != TOPO_KIND_EXPERT)
            return axis->name;
        name = *name ? name : axis->name;
    }
    return name;
}

static bool is_waiting(const srv_finding *finding, const srv_waits *waits, uint32_t rank) {
    const Topod__V1__Stall *stall = waits->ranks[rank].stall;
    bool waiting = finding->group ? srv_stall_pending(stall, 0) != NULL
                                  : stall && stall->step >= finding->step;
    for (uint32_t i = 0; waiting && i < finding->rank_count; i++)
        waiting = finding->ranks[i] != rank;
    return waiting;
}

static const char *describe_state(const Topod__V1__Stall *stall) {
    if (!stall)
        return " (it is busy elsewhere)";
    if (stall->state == TOPOD__V1__STALL__STATE__STATE_SILENT)
        return " (it is suspended, or holds the GIL)";
    return stall->state == TOPOD__V1__STALL__STATE__STATE_EXITED ? " (it has exited)" : "";
}

/* Only ranks at fault are called "rank N", but for the other side of a mismatch. */
static char *write_sentence(const srv_finding *finding, const srv_waits *waits,
                            const Topod__V1__Hang *hang, const char *place, uint32_t waiter_count) {
    topo_buf text = {0};
    if (finding->kind == TOPOD__V1__HANG__KIND__KIND_STUCK) {
        topo_buf_printf(&text, "%s hangs, and no rank is known to be missing from it", place);
    } else if (finding->kind == TOPOD__V1__HANG__KIND__KIND_MISMATCH) {
        topo_buf_printf(&text,
                        "rank %u hangs in a mismatch: it entered %s where rank %u entered %s",
                        hang->ranks[0], finding->other_operation->name,
                        srv_hang_world_job_rank(waits->world, finding->other_rank), place);
    } else if (finding->kind == TOPOD__V1__HANG__KIND__KIND_DEADLOCK) {
        topo_buf_printf(
            &text,
            "rank %u hangs in a deadlock: it waits for rank %u in %s, and is waited for "
            "in %s",
            hang->ranks[0], hang->ranks[hang->n_ranks > 1], finding->other_operation->name, place);
    } else {
        topo_buf_printf(&text, "rank %u hangs%s: it is waited for %s %s", hang->ranks[0],
                        describe_state(waits->ranks[finding->ranks[0]].stall),
                        finding->group ? "in" : "at", place);
        if (hang->n_ranks > 1)
            topo_buf_printf(&text, ", and %s%zu more %s behind",
                            hang->n_ranks == SRV_MAX_RANKS_AT_FAULT ? "at least " : "",
                            hang->n_ranks - 1, hang->n_ranks == 2 ? "is" : "are");
    }
    if (waiter_count > 0)
        topo_buf_printf(&text, "; %u %s waited", waiter_count,
                        waiter_count == 1 ? "rank has" : "ranks have");
    topo_buf_printf(&text, "%s for %.1fs", waiter_count > 0 ? "" : ",",
                    (double)finding->waited_ms / 1e3);
    return keep(&text, waits->arena);
}

/* Fills in the group and the collective, and returns them as words. */
static const char *describe_place(const srv_finding *finding, const srv_waits *waits,
                                  uint32_t *ranks, Topod__V1__Hang *hang) {
    topo_arena *arena = waits->arena;
    const Topod__V1__PendingOperation *operation = finding->operation;
    if (!finding->group)
        return hang->collective = topo_arena_printf(arena, "step %" PRIu64, finding->step);
    if (operation->sequence == 0)
        return hang->collective = topo_arena_strdup(arena, operation->name);
    uint32_t count = finding->group->members.count;
    for (uint32_t i = 0; i < count; i++)
        ranks[i] = srv_hang_world_job_rank(waits->world, topo_member(&finding->group->members, i));
    hang->group = topo_arena_strdup(arena, name_group(waits, ranks, count));
    hang->group_ranks = list_ranks(ranks, count, LONG_LIST, arena);
    hang->collective =
        topo_arena_printf(arena, "%s #%" PRIu64, operation->name, operation->sequence);
    const char *members = list_ranks(ranks, count, SHORT_LIST, arena);
    return arena->failed ? NULL
                         : topo_arena_printf(arena, "%s of %.64s%sgroup %s", hang->collective,
                                             hang->group, *hang->group ? " " : "", members);
}

char *srv_hang_world_host(const srv_hang_world *world, uint32_t rank, topo_arena *arena) {
    topo_host host;
    topo_devices_host(&world->job->devices, srv_hang_world_node(world, rank), &host);
    return topo_arena_strdup(arena, host.name);
}

Topod__V1__Hang *srv_finding_describe(const srv_finding *finding, const srv_waits *waits) {
    topo_arena *arena = waits->arena;
    Topod__V1__Hang *hang = TOPO_ARENA_NEW(arena, Topod__V1__Hang, 1);
    uint32_t *at_fault = TOPO_ARENA_NEW(arena, uint32_t, finding->rank_count);
    uint32_t *scratch = TOPO_ARENA_NEW(arena, uint32_t, waits->rank_count);
    if (!hang || !at_fault || !scratch)
        return NULL;
    topod__v1__hang__init(hang);
    hang->kind = finding->kind;
    hang->waited_ms = finding->waited_ms;
    hang->ranks = at_fault;
    for (; hang->n_ranks < finding->rank_count; hang->n_ranks++)
        at_fault[hang->n_ranks] =
            srv_hang_world_job_rank(waits->world, finding->ranks[hang->n_ranks]);
    if (finding->rank_count > 0)
        hang->host = srv_hang_world_host(waits->world, finding->ranks[0], arena);

    uint32_t waiter_count = 0;
    for (uint32_t rank = 0; rank < waits->rank_count; rank++)
        if (is_waiting(finding, waits, rank))
            scratch[waiter_count++] = srv_hang_world_job_rank(waits->world, rank);
    hang->waiting_ranks = list_ranks(scratch, waiter_count, LONG_LIST, arena);

    const char *place = describe_place(finding, waits, scratch, hang);
    if (place)
        hang->summary = write_sentence(finding, waits, hang, place, waiter_count);
    return arena->failed ? NULL : hang;
}
