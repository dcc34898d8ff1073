#include "client/cli/launch/progress/tracker.h"

#include <stdlib.h>

#include "base/map.h"
#include "client/cli/launch/progress/worker.h"
#include "client/cli/support/alloc.h"
#include "rpc/decode.h"

/* The most that one call moves the tracker's clock. */
#define LONGEST_TURN_MS 1000
/* Between two times of telling the shares: this at first, and then twice as long each time. */
#define FIRST_SHARE_PAUSE_MS 2000
#define LONGEST_SHARE_PAUSE_MS 64000
/* More would leave too little room for the stalls. */
#define MOST_SHARES 1024

struct cli_tracker {
    cli_worker_progress *workers;
    size_t count;
    uint64_t timeout_ms, stall_ms;
    uint64_t now_ms, caller_ms; /* its own clock, and the caller's when that was set */
    uint64_t told_digest;
    uint32_t *told_shares; /* NULL until any are */
    uint64_t shares_due_ms, share_pause_ms;
    topo_arena arena; /* of the latest Progress */
};

static void set_clock(cli_tracker *self, uint64_t caller_ms) {
    self->now_ms += TOPO_MIN(caller_ms - self->caller_ms, LONGEST_TURN_MS);
    self->caller_ms = caller_ms;
}

static bool find_stall(const cli_tracker *self, size_t index, Topod__V1__Stall *stall) {
    return cli_worker_progress_stall(&self->workers[index], self->stall_ms, self->now_ms, stall);
}

static bool is_stepping(const cli_tracker *self) {
    for (const cli_worker_progress *at = self->workers; at < self->workers + self->count; at++)
        if (at->has_step && !at->exited && self->now_ms - at->moved_ms < self->stall_ms &&
            at->moved_ms - at->stepping_since_ms >= self->timeout_ms)
            return true;
    return false;
}

/* Of all that the daemon must hear of at once. */
static uint64_t digest(const cli_tracker *self) {
    uint64_t hash = is_stepping(self);
    for (size_t i = 0; i < self->count; i++) {
        Topod__V1__Stall stall;
        if (!find_stall(self, i, &stall))
            continue;
        const Topod__V1__Collectives *seen = stall.collectives;
        uint64_t facts[] = {
            i,
            stall.state,
            stall.timed_out != 0,
            stall.step,
            stall.still_ms >= self->timeout_ms,
            stall.still_ms >= self->timeout_ms + TOPO_STALL_SETTLE_MS,
            seen ? seen->n_pending : 0,
            self->workers[i].moved_ms,
        };
        hash = topo_hash(hash, facts, sizeof facts);
    }
    return hash;
}

cli_tracker *cli_tracker_new(const uint32_t *ranks, size_t count, uint64_t timeout_ms,
                             uint64_t now_ms) {
    cli_tracker *self = cli_need(malloc(sizeof *self));
    *self = (cli_tracker){.workers = cli_need(calloc(count, sizeof *self->workers)),
                          .count = count,
                          .timeout_ms = timeout_ms,
                          .stall_ms = (timeout_ms + 1) / 2,
                          .caller_ms = now_ms,
                          /* The daemon blames no rank of a host that has never spoken. */
                          .told_digest = UINT64_MAX,
                          .share_pause_ms = FIRST_SHARE_PAUSE_MS};
    for (size_t i = 0; i < count; i++)
        self->workers[i].rank = ranks[i];
    return self;
}

void cli_tracker_free(cli_tracker *self) {
    for (size_t i = 0; i < self->count; i++)
        cli_worker_progress_fini(&self->workers[i]);
    topo_arena_fini(&self->arena);
    free(self->workers);
    free(self->told_shares);
    free(self);
}

static bool check_sample(const cli_tracker *self, const Topod__V1__ProgressSample *sample,
                         topo_error *error) {
    if (sample->worker >= self->count)
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "worker is %u, and there are %zu",
                         sample->worker, self->count);
    return sample->news_case != TOPOD__V1__PROGRESS_SAMPLE__NEWS_HEARTBEAT ||
           !sample->heartbeat->collectives ||
           topo_collectives_check(sample->heartbeat->collectives, error);
}

const Topod__V1__ProgressSample *cli_tracker_take(cli_tracker *self, const void *bytes, size_t size,
                                                  uint64_t now_ms, topo_arena *arena,
                                                  topo_error *error) {
    if (size > TOPO_MAX_PROGRESS) {
        topo_error_set(error, TOPO_INVALID_ARGUMENT, "it has over %u bytes", TOPO_MAX_PROGRESS);
        return NULL;
    }
    const ProtobufCMessageDescriptor *type = &topod__v1__progress_sample__descriptor;
    const Topod__V1__ProgressSample *sample = rpc_decode(type, type, bytes, size, arena, error);
    if (!sample || !check_sample(self, sample, error))
        return NULL;
    set_clock(self, now_ms);
    cli_worker_progress_take(&self->workers[sample->worker], sample, self->stall_ms, self->now_ms);
    return sample;
}

void cli_tracker_exited(cli_tracker *self, size_t index) {
    self->workers[index].exited = true;
}

static bool update_shares(cli_tracker *self) {
    bool differs = false, all_known = self->count <= MOST_SHARES;
    for (size_t i = 0; i < self->count; i++) {
        const cli_share *share = &self->workers[i].waiting;
        differs |= !self->told_shares || cli_share_differs(share, self->told_shares[i]);
        all_known &= share->count >= CLI_SHARE_FEWEST;
    }
    if (!differs || !all_known || self->now_ms < self->shares_due_ms)
        return false;
    if (!self->told_shares)
        self->told_shares = cli_need(calloc(self->count, sizeof *self->told_shares));
    for (size_t i = 0; i < self->count; i++)
        self->told_shares[i] = (uint32_t)self->workers[i].waiting.percent;
    self->shares_due_ms = self->now_ms + self->share_pause_ms;
    self->share_pause_ms = TOPO_MIN(2 * self->share_pause_ms, LONGEST_SHARE_PAUSE_MS);
    return true;
}

bool cli_tracker_tick(cli_tracker *self, uint64_t now_ms) {
    set_clock(self, now_ms);
    uint64_t shortest_ms = self->timeout_ms;
    for (cli_worker_progress *at = self->workers; at < self->workers + self->count; at++) {
        cli_worker_progress_tick(at, self->now_ms);
        if (at->own_timeout_ms > 0)
            shortest_ms = TOPO_MIN(shortest_ms, at->own_timeout_ms);
    }
    self->stall_ms = (shortest_ms + 1) / 2;
    uint64_t before = self->told_digest;
    self->told_digest = digest(self);
    return update_shares(self) || self->told_digest != before;
}

bool cli_tracker_is_stalled(const cli_tracker *self, size_t index) {
    Topod__V1__Stall stall;
    return find_stall(self, index, &stall);
}

static bool is_waiting(const Topod__V1__Stall *stall) {
    return stall->collectives && stall->collectives->n_pending > 0;
}

/* Those that may be at fault, and the one that has waited longest, say the most. */
static int compare_worth(const void *left, const void *right) {
    const Topod__V1__Stall *a = *(void *const *)left, *b = *(void *const *)right;
    if (is_waiting(a) != is_waiting(b))
        return is_waiting(a) - is_waiting(b);
    if (a->timed_out != b->timed_out)
        return b->timed_out - a->timed_out;
    return (a->still_ms < b->still_ms) - (a->still_ms > b->still_ms);
}

static bool fits(const Topod__V1__Progress *progress) {
    return protobuf_c_message_get_packed_size(&progress->base) <= TOPO_MAX_PROGRESS;
}

/* Gives up first the counts, without which a rank seems behind, and then whole stalls. */
static void make_fit(Topod__V1__Progress *progress, topo_arena *arena) {
    Topod__V1__Stall **stalls = progress->stalls;
    size_t count = progress->n_stalls;
    for (size_t i = 0; i < count; i++) {
        if (!stalls[i]->collectives)
            continue;
        stalls[i]->collectives = cli_need(
            topo_arena_copy(arena, stalls[i]->collectives, sizeof *stalls[i]->collectives));
        stalls[i]->collectives->n_groups = stalls[i]->collectives->n_entered = 0;
    }
    if (fits(progress))
        return;
    qsort(stalls, count, sizeof *stalls, compare_worth);
    size_t waiter = 0;
    while (waiter + 1 < count && !is_waiting(stalls[waiter]))
        waiter++;
    Topod__V1__Stall *first = stalls[0];
    stalls[0] = stalls[waiter];
    stalls[waiter] = first;
    progress->partial = true;
    for (progress->n_stalls = 1; fits(progress) && progress->n_stalls < count;)
        progress->n_stalls++;
    progress->n_stalls--;
}

Topod__V1__Progress *cli_tracker_progress(cli_tracker *self) {
    topo_arena_fini(&self->arena);
    Topod__V1__Progress *progress =
        cli_arena_message(&self->arena, &topod__v1__progress__descriptor);
    progress->timeout_ms = self->timeout_ms;
    progress->stepping = is_stepping(self);
    progress->waiting_percent = self->told_shares;
    progress->n_waiting_percent = self->told_shares ? self->count : 0;
    progress->stalls = CLI_ARENA_NEW(&self->arena, Topod__V1__Stall *, self->count);
    Topod__V1__Stall *stalls = CLI_ARENA_NEW(&self->arena, Topod__V1__Stall, self->count);
    for (size_t i = 0; i < self->count; i++)
        if (find_stall(self, i, &stalls[i]))
            progress->stalls[progress->n_stalls++] = &stalls[i];
    if (!fits(progress))
        make_fit(progress, &self->arena);
    return progress;
}
