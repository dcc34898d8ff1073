/* A view: the compiled revisions of one job, as the worker loops know them.
 *
 * A view is only a cache. What it lacks, a loop asks the coordinator for; but it never has a
 * revision that is gone, or calls one the newest that is not.
 */
#pragma once

#include "server/jobs/jobs.h"
#include "server/jobs/snapshot.h"
#include "server/runtime/broadcast.h"

/* How many revisions of a job, besides the newest, stay compiled. */
#define SRV_VIEW_OLDER 4

typedef struct {
    srv_snapshot *newest;                /* NULL while it is being compiled */
    srv_snapshot *older[SRV_VIEW_OLDER]; /* the last asked for first, and NULLs last */
} srv_compiled;

/* The snapshot of a revision (the newest for 0), or NULL. */
srv_snapshot *srv_compiled_find(const srv_compiled *compiled, uint64_t number);

/* Takes a reference. The older one that was asked for longest ago makes room. */
void srv_compiled_add(srv_compiled *compiled, srv_snapshot *snapshot, bool newest);
void srv_compiled_fini(srv_compiled *compiled);

typedef struct {
    srv_compiled compiled;
    srv_broadcast broadcast;
    srv_jobs *jobs;
    atomic_size_t references;
    char name[];
} srv_view;

/* An empty view, or NULL. It is made apart from publishing, so that publishing cannot fail. */
TOPO_MUST_USE srv_view *srv_view_new(const char *name);
void srv_view_unref(srv_view *view);

/* On the coordinator: fills in `view`, gives it away, and broadcasts it. */
void srv_view_publish(srv_view *view, srv_jobs *jobs, const srv_compiled *compiled);

/* The rest is for the loop whose `views` they are. */

/* NULL if the loop has no revision of `job`. */
static inline const srv_compiled *srv_views_find(const srv_views *views, const char *job) {
    const srv_view *view = topo_map_gets(&views->by_name, job);
    return view ? &view->compiled : NULL;
}

/* Embed it in what waits for a job. */
typedef struct srv_view_waiter {
    topo_list link;
    struct srv_view_waiters *among; /* NULL unless it is waiting */
    void (*woken)(struct srv_view_waiter *waiter);
} srv_view_waiter;

/* Calls `woken` once, with the next view of `job` that has its newest revision. Fails for want of
 * memory. */
TOPO_MUST_USE bool srv_views_wait(srv_views *views, const char *job, srv_view_waiter *waiter,
                                  void (*woken)(srv_view_waiter *waiter));
void srv_views_cancel(srv_views *views, srv_view_waiter *waiter);

/* Once nobody waits. */
void srv_views_fini(srv_views *views);
