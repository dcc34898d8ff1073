/* Timers without a clock: an intrusive pairing heap, so that setting one allocates nothing and
 * takes constant time. All zeros is an empty heap, or a timer that is not set. Internal to rpc/. */
#pragma once

#include <stdint.h>

typedef struct rpc_timer rpc_timer;

struct rpc_timer {
    rpc_timer *child, *next;
    rpc_timer **slot; /* the pointer to this timer; NULL unless it is set */
    uint64_t due_ms;
    void (*fire)(rpc_timer *timer);
};

typedef struct {
    rpc_timer *first; /* the one that is due soonest */
} rpc_timers;

/* Sets a timer, or moves one that is set. */
void rpc_timers_set(rpc_timers *timers, rpc_timer *timer, uint64_t due_ms);

/* Harmless for a timer that is not set. */
void rpc_timers_clear(rpc_timers *timers, rpc_timer *timer);

/* Clears and fires, in order, every timer that is due. `fire` may set and clear any timer. */
void rpc_timers_run(rpc_timers *timers, uint64_t now_ms);
