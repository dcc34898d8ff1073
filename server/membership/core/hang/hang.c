#include "server/membership/core/hang/hang.h"

#include "server/membership/core/hang/mismatch.h"

const Topod__V1__Progress srv_no_progress = {
    .base = PROTOBUF_C_MESSAGE_INIT(&topod__v1__progress__descriptor), .partial = true};

/* What is known against a rank that is waited for, worst first. */
typedef enum {
    SILENT,
    IDLE,
    /* These are blamed only for want of the two above: */
    UNWATCHED, /* or it has exited */
    ADVANCING,
    WAITS_FOR_UNKNOWN,
    /* And these never: */
    WAITS,
    UNLISTED, /* by a host that does not list all */
    UNHEARD,
    STANDING_COUNT,
} standing;

typedef struct {
    srv_waits waits;
    bool failed;  /* so only a rank at fault is news */
    bool settled; /* no stall is still to be reported */
    srv_finding finding;
} inquiry;

static bool is_overdue(const Topod__V1__Progress *host, const Topod__V1__Stall *stall) {
    return stall->still_ms >= host->timeout_ms;
}

static bool is_settled(const Topod__V1__Progress *host, const Topod__V1__Stall *stall) {
    return is_overdue(host, stall) && stall->still_ms - host->timeout_ms >= TOPO_STALL_SETTLE_MS;
}

static bool has_step(const Topod__V1__Stall *stall) {
    return stall && stall->reported_case == TOPOD__V1__STALL__REPORTED_STEP;
}

static bool can_lag(const Topod__V1__Stall *stall) {
    return has_step(stall) && stall->state != TOPOD__V1__STALL__STATE__STATE_EXITED;
}

static bool waited_too_long(const Topod__V1__Progress *host, const Topod__V1__Stall *stall,
                            bool failed) {
    return srv_stall_pending(stall, 0) && (is_overdue(host, stall) || (failed && stall->timed_out));
}

bool srv_hang_suspected(const Topod__V1__Progress *progress, bool failed) {
    for (size_t i = 0; progress && i < progress->n_stalls; i++) {
        const Topod__V1__Stall *stall = progress->stalls[i];
        if (waited_too_long(progress, stall, failed) ||
            (has_step(stall) && is_overdue(progress, stall)))
            return true;
    }
    return false;
}

bool srv_hang_is_evident(const Topod__V1__Progress *progress, const Topod__V1__Stall **at_step) {
    for (size_t i = 0; progress && i < progress->n_stalls; i++) {
        const Topod__V1__Stall *stall = progress->stalls[i];
        bool stuck_at_step = can_lag(stall) && is_overdue(progress, stall);
        if (waited_too_long(progress, stall, false) ||
            (stuck_at_step && *at_step && (*at_step)->step != stall->step))
            return true;
        *at_step = stuck_at_step ? stall : *at_step;
    }
    return false;
}

/* ---- Collectives ---- */

static standing standing_of(const srv_waits *waits, uint32_t rank) {
    const srv_wait_rank *about = &waits->ranks[rank];
    if (!about->stall)
        return !about->host ? UNHEARD : about->host->partial ? UNLISTED : ADVANCING;
    if (about->stall->state == TOPOD__V1__STALL__STATE__STATE_SILENT)
        return SILENT;
    if (srv_waits_blocking(waits, rank))
        return WAITS;
    const Topod__V1__PendingOperation *operation;
    for (size_t i = 0; (operation = srv_stall_pending(about->stall, i)); i++)
        if (!srv_waits_group(waits, operation))
            return WAITS_FOR_UNKNOWN;
    return about->stall->state == TOPOD__V1__STALL__STATE__STATE_ALIVE ? IDLE : UNWATCHED;
}

static void blame_all(inquiry *self, standing wanted) {
    const srv_waits *waits = &self->waits;
    for (uint32_t rank = 0; rank < waits->rank_count; rank++) {
        if (!waits->ranks[rank].awaited_in || standing_of(waits, rank) != wanted)
            continue;
        if (self->finding.rank_count == 0)
            srv_finding_place(&self->finding, TOPOD__V1__HANG__KIND__KIND_BEHIND,
                              waits->ranks[rank].awaited_in);
        srv_finding_blame(&self->finding, rank);
    }
}

static uint32_t next_in_chain(const srv_waits *waits, uint32_t rank) {
    const srv_wait_group *group = srv_waits_blocking(waits, rank);
    return group ? group->last : rank;
}

/* Every rank that is waited for waits too, so the chain from any of them runs into a circle. The
 * odd one out is the one that the most wait for. */
static bool find_deadlock(inquiry *self) {
    const srv_waits *waits = &self->waits;
    uint32_t rank = waits->reached[0];
    for (uint32_t i = 0; i < waits->reached_count; i++)
        if (srv_waits_blocking(waits, waits->reached[i]))
            rank = waits->reached[i];
    for (uint32_t i = 0; i < waits->rank_count; i++)
        rank = next_in_chain(waits, rank);
    const srv_wait_group *fullest = srv_waits_blocking(waits, rank);
    if (!fullest)
        return false;
    for (uint32_t at = fullest->last; at != rank; at = next_in_chain(waits, at))
        if (srv_waits_blocking(waits, at)->waiter_count > fullest->waiter_count)
            fullest = srv_waits_blocking(waits, at);
    rank = fullest->last;
    do {
        srv_finding_blame(&self->finding, rank);
        rank = next_in_chain(waits, rank);
    } while (rank != fullest->last);
    srv_finding_place(&self->finding, TOPOD__V1__HANG__KIND__KIND_DEADLOCK, fullest);
    self->finding.other_operation = srv_waits_blocking(waits, rank)->latest;
    return true;
}

/* The wait is as old as the time-out only once it is so for the last to have joined it. */
static bool find_stuck(inquiry *self) {
    const srv_waits *waits = &self->waits;
    const srv_wait_group *group = NULL;
    const Topod__V1__PendingOperation *operation;
    for (size_t i = 0; !group; i++) {
        operation = srv_stall_pending(waits->ranks[waits->reached[0]].stall, i);
        group = srv_waits_group(waits, operation);
    }
    for (uint32_t i = 0; i < group->members.count; i++) {
        const srv_wait_rank *member = &waits->ranks[topo_member(&group->members, i)];
        if (member->stall && !is_overdue(member->host, member->stall))
            return false;
    }
    srv_finding_place(&self->finding, TOPOD__V1__HANG__KIND__KIND_STUCK, group);
    return true;
}

static bool judge_waits(inquiry *self) {
    const srv_waits *waits = &self->waits;
    const srv_wait_group *mismatched = srv_mismatch_find(waits, &self->finding);
    if (mismatched)
        return mismatched->all_stalled || self->settled;

    uint32_t counts[STANDING_COUNT] = {0};
    for (uint32_t i = 0; i < waits->reached_count; i++)
        if (waits->ranks[waits->reached[i]].awaited_in)
            counts[standing_of(waits, waits->reached[i])]++;
    if (counts[SILENT] || counts[IDLE]) {
        /* Some calls hold the GIL while they wait for a GPU, and then many fall silent for one. */
        if (counts[IDLE] == 0 || counts[SILENT] <= counts[IDLE])
            blame_all(self, SILENT);
        blame_all(self, IDLE);
        return true;
    }
    if (counts[UNHEARD] || (!self->settled && (counts[ADVANCING] || counts[UNLISTED])))
        return false;
    for (standing each = UNWATCHED; each < WAITS && self->finding.rank_count == 0; each++)
        blame_all(self, each);
    if (self->finding.rank_count > 0)
        return true;
    return (!counts[UNLISTED] && find_deadlock(self)) || (!self->failed && find_stuck(self));
}

static bool waits_for_known_ranks(const srv_waits *waits, const Topod__V1__Stall *stall) {
    const Topod__V1__PendingOperation *operation;
    for (size_t i = 0; (operation = srv_stall_pending(stall, i)); i++)
        if (srv_waits_group(waits, operation))
            return true;
    return false;
}

static bool judge_collectives(inquiry *self) {
    srv_waits *waits = &self->waits;
    for (uint32_t rank = 0; rank < waits->rank_count; rank++) {
        const Topod__V1__Progress *host = waits->ranks[rank].host;
        const Topod__V1__Stall *stall = waits->ranks[rank].stall;
        if (!waited_too_long(host, stall, self->failed) || !waits_for_known_ranks(waits, stall))
            continue;
        srv_waits_start_at(waits, rank);
        self->settled |= self->failed || is_settled(host, stall);
        self->finding.waited_ms = TOPO_MAX(self->finding.waited_ms, stall->still_ms);
    }
    srv_waits_follow(waits);
    return waits->reached_count > 0 && judge_waits(self);
}

/* ---- Programs that report their steps ---- */

/* The ranks at the lowest step are at fault, if another has been past it for the time-out. */
static bool judge_steps(const srv_waits *waits, srv_finding *finding) {
    uint64_t lowest = UINT64_MAX;
    for (uint32_t rank = 0; rank < waits->rank_count; rank++)
        if (can_lag(waits->ranks[rank].stall))
            lowest = TOPO_MIN(lowest, waits->ranks[rank].stall->step);
    *finding = (srv_finding){.kind = TOPOD__V1__HANG__KIND__KIND_BEHIND, .step = lowest + 1};
    bool others_step = false;
    for (const srv_wait_rank *at = waits->ranks; at < waits->ranks + waits->rank_count; at++) {
        if (has_step(at->stall) && at->stall->step > lowest && is_overdue(at->host, at->stall))
            finding->waited_ms = TOPO_MAX(finding->waited_ms, at->stall->still_ms);
        others_step |= at->host && at->host->stepping;
    }
    bool others_wait = finding->waited_ms > 0;
    for (uint32_t rank = 0; rank < waits->rank_count; rank++) {
        const srv_wait_rank *at = &waits->ranks[rank];
        if (!can_lag(at->stall) || at->stall->step != lowest || srv_stall_pending(at->stall, 0))
            continue;
        if ((others_wait && is_overdue(at->host, at->stall)) ||
            (others_step && is_settled(at->host, at->stall))) {
            srv_finding_blame(finding, rank);
            finding->waited_ms = TOPO_MAX(finding->waited_ms, at->host->timeout_ms);
        }
    }
    return finding->rank_count > 0;
}

Topod__V1__Hang *srv_hang_find(const srv_hang_world *world, bool failed, topo_arena *arena) {
    inquiry self = {.failed = failed};
    bool found = srv_waits_init(&self.waits, world, arena) &&
                 (judge_collectives(&self) ||
                  (self.waits.reached_count == 0 && judge_steps(&self.waits, &self.finding)));
    Topod__V1__Hang *hang = found ? srv_finding_describe(&self.finding, &self.waits) : NULL;
    srv_waits_fini(&self.waits);
    return hang;
}
