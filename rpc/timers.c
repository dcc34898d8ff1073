#include "rpc/timers.h"

#include <stddef.h>

static void put(rpc_timer **slot, rpc_timer *timer) {
    *slot = timer;
    if (timer)
        timer->slot = slot;
}

/* Joins two heaps, either of which may be empty. The caller puts the result somewhere. */
static rpc_timer *meld(rpc_timer *a, rpc_timer *b) {
    if (!a || !b)
        return a ? a : b;
    rpc_timer *parent = b->due_ms < a->due_ms ? b : a;
    rpc_timer *child = parent == a ? b : a;
    put(&child->next, parent->child);
    put(&parent->child, child);
    return parent;
}

/* Joins a list of heaps: in pairs from the front, and then the pairs from the back. */
static rpc_timer *meld_list(rpc_timer *list) {
    rpc_timer *pairs = NULL;
    while (list) {
        rpc_timer *second = list->next;
        rpc_timer *rest = second ? second->next : NULL;
        rpc_timer *pair = meld(list, second);
        pair->next = pairs;
        pairs = pair;
        list = rest;
    }
    rpc_timer *all = NULL;
    while (pairs) {
        rpc_timer *pair = pairs;
        pairs = pair->next;
        pair->next = NULL;
        all = meld(all, pair);
    }
    return all;
}

void rpc_timers_clear(rpc_timers *timers, rpc_timer *timer) {
    if (!timer->slot)
        return;
    put(timer->slot, timer->next);
    if (timer->child)
        put(&timers->first, meld(timers->first, meld_list(timer->child)));
    timer->child = timer->next = NULL;
    timer->slot = NULL;
}

void rpc_timers_set(rpc_timers *timers, rpc_timer *timer, uint64_t due_ms) {
    rpc_timers_clear(timers, timer);
    timer->due_ms = due_ms;
    put(&timers->first, meld(timers->first, timer));
}

void rpc_timers_run(rpc_timers *timers, uint64_t now_ms) {
    while (timers->first && timers->first->due_ms <= now_ms) {
        rpc_timer *timer = timers->first;
        rpc_timers_clear(timers, timer);
        timer->fire(timer);
    }
}
