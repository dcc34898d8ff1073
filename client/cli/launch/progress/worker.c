#include "client/cli/launch/progress/worker.h"

#include <stdlib.h>

#include "client/cli/support/alloc.h"
#include "rpc/decode.h"

/* Several heartbeats. */
#define SILENCE_MS 1000
/* The daemon is to hear of a collective's time-out before any worker has failed of it. */
#define EXPIRY_LEAD_MS 750
#define MOVES_TO_RECOVER 4

static const Topod__V1__PendingOperation *oldest(const Topod__V1__Collectives *collectives) {
    return collectives && collectives->n_pending > 0 ? collectives->pending[0] : NULL;
}

static bool same_wait(const Topod__V1__Collectives *a, const Topod__V1__Collectives *b) {
    return oldest(a) && oldest(b) && oldest(a)->group == oldest(b)->group &&
           oldest(a)->sequence == oldest(b)->sequence;
}

void cli_worker_progress_fini(cli_worker_progress *self) {
    topo_arena_fini(&self->arena);
    self->collectives = NULL;
    self->expires_ms = 0;
}

static void keep_collectives(cli_worker_progress *self,
                             const Topod__V1__ProgressSample__Heartbeat *beat, uint64_t now_ms) {
    /* A GPU may be working through what was entered long ago. */
    if (oldest(self->collectives) && oldest(beat->collectives) &&
        !same_wait(self->collectives, beat->collectives))
        self->moved_ms = now_ms;
    cli_worker_progress_fini(self);
    const ProtobufCMessage *seen = &beat->collectives->base;
    uint8_t *bytes = CLI_ARENA_NEW(&self->arena, uint8_t, protobuf_c_message_get_packed_size(seen));
    size_t size = protobuf_c_message_pack(seen, bytes);
    self->collectives = rpc_decode(seen->descriptor, NULL, bytes, size, &self->arena, NULL);
    self->looked_ms = now_ms;
    if (oldest(self->collectives) && beat->expires_in_ms > 0)
        self->expires_ms = now_ms + TOPO_MIN(beat->expires_in_ms, UINT64_MAX / 2);
}

static void take_heartbeat(cli_worker_progress *self,
                           const Topod__V1__ProgressSample__Heartbeat *beat, uint64_t now_ms) {
    /* Its peers may have been suspended with it, so its silence is not time spent waiting. */
    uint64_t quiet_ms = now_ms - TOPO_MAX(self->heard_ms, self->moved_ms);
    self->moved_ms += quiet_ms - TOPO_MIN(quiet_ms, SILENCE_MS);
    self->heard_ms = now_ms;
    bool moved = !self->watched || beat->moves != self->moves;
    self->moves = beat->moves;
    self->watched = true;
    self->exited = false;
    if (beat->shortest_timeout_ms > 0)
        self->own_timeout_ms = beat->shortest_timeout_ms;
    if (beat->activity != TOPOD__V1__PROGRESS_SAMPLE__HEARTBEAT__ACTIVITY__ACTIVITY_UNSPECIFIED)
        cli_share_add(&self->waiting,
                      beat->activity ==
                          TOPOD__V1__PROGRESS_SAMPLE__HEARTBEAT__ACTIVITY__ACTIVITY_WAITING);

    if (self->timed_out && (moved || !same_wait(self->collectives, beat->collectives))) {
        if (!moved || ++self->moves_since_time_out < MOVES_TO_RECOVER)
            return;
        self->timed_out = false;
        self->moves_since_time_out = 0;
    }
    if (moved) {
        cli_worker_progress_fini(self);
        self->moved_ms = now_ms;
    }
    if (beat->collectives)
        keep_collectives(self, beat, now_ms);
}

void cli_worker_progress_take(cli_worker_progress *self, const Topod__V1__ProgressSample *sample,
                              uint64_t stall_ms, uint64_t now_ms) {
    switch (sample->news_case) {
    case TOPOD__V1__PROGRESS_SAMPLE__NEWS_HEARTBEAT:
        take_heartbeat(self, sample->heartbeat, now_ms);
        break;
    case TOPOD__V1__PROGRESS_SAMPLE__NEWS_STEP:
        if (!self->has_step || now_ms - self->moved_ms >= stall_ms)
            self->stepping_since_ms = now_ms;
        self->has_step = true;
        self->step = sample->step;
        self->moved_ms = now_ms;
        self->exited = false;
        break;
    case TOPOD__V1__PROGRESS_SAMPLE__NEWS_EXITING:
        self->exited = true;
        break;
    case TOPOD__V1__PROGRESS_SAMPLE__NEWS_UNWATCHABLE:
        self->watched = self->timed_out = false;
        cli_worker_progress_fini(self);
        break;
    default:
        break;
    }
}

void cli_worker_progress_tick(cli_worker_progress *self, uint64_t now_ms) {
    if (self->expires_ms > 0 && now_ms + EXPIRY_LEAD_MS >= self->expires_ms &&
        self->looked_ms + EXPIRY_LEAD_MS + SILENCE_MS >= self->expires_ms)
        self->timed_out = true;
}

bool cli_worker_progress_stall(const cli_worker_progress *self, uint64_t stall_ms, uint64_t now_ms,
                               Topod__V1__Stall *stall) {
    topod__v1__stall__init(stall);
    stall->rank = self->rank;
    stall->still_ms = now_ms - self->moved_ms;
    if (stall->still_ms < stall_ms && !self->timed_out)
        return false;
    stall->timed_out = self->timed_out;
    if (self->has_step) {
        stall->reported_case = TOPOD__V1__STALL__REPORTED_STEP;
        stall->step = self->step;
    }
    bool silent = now_ms - self->heard_ms >= TOPO_MAX(SILENCE_MS, stall_ms / 2);
    if (self->exited) {
        stall->state = TOPOD__V1__STALL__STATE__STATE_EXITED;
    } else if (!self->watched) {
        return true;
    } else if (silent && !self->timed_out) {
        stall->state = TOPOD__V1__STALL__STATE__STATE_SILENT;
        return true;
    } else if (self->collectives) {
        stall->state = TOPOD__V1__STALL__STATE__STATE_ALIVE;
    } else {
        return false; /* it is about to say where it is */
    }
    stall->collectives = self->collectives;
    /* It may have stopped waiting since it was last seen to. */
    if (oldest(self->collectives))
        stall->still_ms = self->looked_ms - TOPO_MIN(self->moved_ms, self->looked_ms);
    return true;
}
