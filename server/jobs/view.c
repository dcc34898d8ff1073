#include "server/jobs/view.h"

#include <stdlib.h>

#include "server/calls/lookup.h"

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

static void install(srv_broadcast *broadcast, srv_loop *loop) {
    srv_view *view = TOPO_CONTAINER_OF(broadcast, srv_view, broadcast);
    srv_view_unref(topo_map_removes(&loop->views, view->name));
    if (!view->compiled.newest && !view->compiled.older[0])
        return;
    if (topo_map_puts(&loop->views, view->name, view))
        atomic_fetch_add(&view->references, 1);
    if (view->compiled.newest)
        srv_lookup_wake(loop, view->name);
}

static void on_installed(srv_broadcast *broadcast) {
    srv_view_unref(TOPO_CONTAINER_OF(broadcast, srv_view, broadcast));
}

void srv_view_publish(srv_view *view, srv_core *core, const srv_compiled *compiled) {
    view->compiled.newest = srv_snapshot_ref(compiled->newest);
    for (size_t i = 0; i < SRV_VIEW_OLDER; i++)
        view->compiled.older[i] = srv_snapshot_ref(compiled->older[i]);
    srv_broadcast_start(&view->broadcast, core, install, on_installed);
}
