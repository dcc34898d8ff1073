/* Work for the pool, of which only so much runs at once. Its owners take turns, so one that has
 * thousands waiting holds up each of the others by only one. A queue belongs to one loop. */
#pragma once

#include <stddef.h>
#include <uv.h>

#include "base/list.h"

typedef struct {
    uv_loop_t *loop;
    size_t room;     /* for more to run */
    topo_list heads; /* the first waiting work of each owner, in the order of their turns */
} srv_fair_queue;

typedef struct srv_fair_work srv_fair_work;

/* The caller sets the first three, and they last until `done`. */
struct srv_fair_work {
    const char *owner;
    void (*run)(srv_fair_work *work);  /* in the pool */
    void (*done)(srv_fair_work *work); /* on the loop */

    srv_fair_queue *queue;
    bool waiting;
    topo_list head;     /* in the queue's heads, if it is one */
    topo_list siblings; /* a ring of the owner's waiting work, in its order */
    uv_work_t request;
};

void srv_fair_queue_init(srv_fair_queue *queue, uv_loop_t *loop, size_t at_once);
void srv_fair_queue_add(srv_fair_queue *queue, srv_fair_work *work);

/* If it is still waiting, it will not run, and `done` comes at once. */
void srv_fair_work_cancel(srv_fair_work *work);
