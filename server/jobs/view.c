#include "server/jobs/view.h"

#include <stdlib.h>

/* Those on one loop who wait for one job. */
typedef struct srv_view_waiters {
    topo_list all;
    char job[];
} waiters;

srv_snapshot *srv_compiled_find(const srv_compiled *compiled, uint64_t number) {
    if (number == 0 || (compiled->newest && compiled->newest->number == number))
        return compiled->newest;
    for (size_t i = 0; i < SRV_VIEW_OLDER && compiled->older[i]; i++)
        if (compiled->older[i]->number == number)
            return compiled->older[i];
    return NULL;
}

void srv_compiled_add(srv_compiled *compiled, srv_snapshot *snapshot, bool newest) {
    srv_snapshot_ref(snapshot);
    if (newest) {
        srv_snapshot_unref(compiled->newest);
        compiled->newest = snapshot;
        return;
    }
    srv_snapshot_unref(compiled->older[SRV_VIEW_OLDER - 1]);
    memmove(compiled->older + 1, compiled->older, (SRV_VIEW_OLDER - 1) * sizeof *compiled->older);
    compiled->older[0] = snapshot;
}

void srv_compiled_fini(srv_compiled *compiled) {
    srv_snapshot_unref(compiled->newest);
    for (size_t i = 0; i < SRV_VIEW_OLDER; i++)
        srv_snapshot_unref(compiled->older[i]);
    *compiled = (srv_compiled){0};
}

srv_view *srv_view_new(const char *name) {
    size_t size = strlen(name) + 1;
    srv_view *view = calloc(1, sizeof *view + size);
    if (view) {
        atomic_init(&view->references, 1);
        memcpy(view->name, name, size);
    }
    return view;
}

void srv_view_unref(srv_view *view) {
    if (view && atomic_fetch_sub(&view->references, 1) == 1) {
        srv_compiled_fini(&view->compiled);
        free(view);
    }
}

static waiters *waiters_for(srv_views *views, const char *job) {
    waiters *found = topo_map_gets(&views->waiting, job);
    size_t size = strlen(job) + 1;
    if (found || !(found = malloc(sizeof *found + size)))
        return found;
    topo_list_init(&found->all);
    memcpy(found->job, job, size);
    if (topo_map_puts(&views->waiting, found->job, found))
        return found;
    free(found);
    return NULL;
}

bool srv_views_wait(srv_views *views, const char *job, srv_view_waiter *waiter,
                    void (*woken)(srv_view_waiter *waiter)) {
    *waiter = (srv_view_waiter){.among = waiters_for(views, job), .woken = woken};
    if (waiter->among)
        topo_list_append(&waiter->among->all, &waiter->link);
    return waiter->among;
}

void srv_views_cancel(srv_views *views, srv_view_waiter *waiter) {
    topo_list_remove(&waiter->link);
    if (topo_list_empty(&waiter->among->all))
        free(topo_map_removes(&views->waiting, waiter->among->job));
    waiter->among = NULL;
}

/* Those who wait on do so in a new list. */
static void wake(srv_views *views, const char *job) {
    waiters *woken = topo_map_removes(&views->waiting, job);
    for (topo_list *link; woken && (link = topo_list_pop(&woken->all));) {
        srv_view_waiter *waiter = TOPO_CONTAINER_OF(link, srv_view_waiter, link);
        waiter->among = NULL;
        waiter->woken(waiter);
    }
    free(woken);
}

void srv_views_fini(srv_views *views) {
    TOPO_MAP_FOREACH (view, &views->by_name)
        srv_view_unref(view->value);
    topo_map_fini(&views->by_name);
    topo_map_fini(&views->waiting);
}

static void install(srv_broadcast *broadcast, srv_loop *loop) {
    srv_view *view = TOPO_CONTAINER_OF(broadcast, srv_view, broadcast);
    srv_views *views = &view->jobs->views[loop->index];
    srv_view_unref(topo_map_removes(&views->by_name, view->name));
    if (!view->compiled.newest && !view->compiled.older[0])
        return;
    if (topo_map_puts(&views->by_name, view->name, view))
        atomic_fetch_add(&view->references, 1);
    if (view->compiled.newest)
        wake(views, view->name);
}

static void on_installed(srv_broadcast *broadcast) {
    srv_view_unref(TOPO_CONTAINER_OF(broadcast, srv_view, broadcast));
}

void srv_view_publish(srv_view *view, srv_jobs *jobs, const srv_compiled *compiled) {
    view->compiled.newest = srv_snapshot_ref(compiled->newest);
    for (size_t i = 0; i < SRV_VIEW_OLDER; i++)
        view->compiled.older[i] = srv_snapshot_ref(compiled->older[i]);
    view->jobs = jobs;
    srv_broadcast_start(&view->broadcast, jobs->runtime, install, on_installed);
}
