#include "server/calls/lookup.h"

#include <inttypes.h>
#include <stdlib.h>

#include "server/calls/calls.h"
#include "server/calls/handoff.h"
#include "server/jobs/registry.h"
#include "server/jobs/view.h"

/* A lookup that could not be answered at once. It lies in its call's arena. */
typedef struct srv_lookup {
    srv_call *call;
    srv_target target;
    srv_found_fn on_found;
    srv_view_waiter waiter;
} srv_lookup;

/* A question to the coordinator. */
typedef struct {
    srv_handoff handoff;
    srv_jobs *jobs;
    srv_target target; /* without `freshness`; `job` is `name` */
    uint64_t min_revision;
    bool newest;
    srv_sync sync;
    srv_load load;
    srv_found found;
    topo_code code;
    char *message; /* of a failure; NULL without memory */
    bool absent;   /* there is no such job */
    char name[];
} question;

void srv_found_ref(const srv_found *found) {
    srv_snapshot_ref(found->snapshot);
    srv_snapshot_ref(found->base);
    srv_snapshot_ref(found->newest);
}

void srv_found_unref(const srv_found *found) {
    srv_snapshot_unref(found->snapshot);
    srv_snapshot_unref(found->base);
    srv_snapshot_unref(found->newest);
}

/* ---- On the coordinator ---- */

static void give_up(question *self, const topo_error *error) {
    self->code = error->code;
    self->message = strdup(error->message);
    srv_handoff_return(&self->handoff);
}

static void on_loaded(srv_load *load, srv_snapshot *snapshot, const topo_error *error) {
    question *self = TOPO_CONTAINER_OF(load, question, load);
    srv_registry *registry = self->jobs->registry;
    srv_found *found = &self->found;
    if (!snapshot) {
        self->absent = !srv_registry_find(registry, self->name);
        give_up(self, error);
        return;
    }
    /* They are loaded one after another, in this order. */
    if (!found->snapshot)
        found->snapshot = srv_snapshot_ref(snapshot);
    else if (!found->base)
        found->base = srv_snapshot_ref(snapshot);
    else
        found->newest = srv_snapshot_ref(snapshot);
    if (self->target.base_revision && !found->newest)
        srv_registry_load(registry, load, self->name, found->base ? 0 : self->target.base_revision,
                          on_loaded);
    else
        srv_handoff_return(&self->handoff);
}

static void on_synced(srv_sync *sync, const topo_error *error) {
    question *self = TOPO_CONTAINER_OF(sync, question, sync);
    if (error)
        give_up(self, error);
    else
        srv_registry_load(self->jobs->registry, &self->load, self->name, self->target.revision,
                          on_loaded);
}

static bool store_may_know_better(const question *self, const srv_registry *registry) {
    const srv_target *target = &self->target;
    const srv_revision *newest = srv_registry_revision(registry, self->name, 0, NULL);
    if (!newest)
        return !target->wait; /* the feed brings the job to those who wait */
    /* After a restore, the name's highest number may be past its newest revision. */
    uint64_t highest = srv_registry_find(registry, self->name)->head->last_revision;
    return self->newest || TOPO_MAX(target->revision, target->base_revision) > newest->number ||
           (!target->revision && self->min_revision > highest);
}

static void answer_question(srv_handoff *handoff) {
    question *self = TOPO_CONTAINER_OF(handoff, question, handoff);
    if (store_may_know_better(self, self->jobs->registry))
        srv_sync_start(&self->sync, self->jobs->storage, on_synced);
    else
        on_synced(&self->sync, NULL);
}

/* ---- On the loop ---- */

static srv_lookup *keep_lookup(srv_call *call, const srv_target *target, srv_found_fn on_found) {
    srv_lookup kept = {.call = call, .target = *target, .on_found = on_found};
    if (!call->lookup)
        call->lookup = TOPO_ARENA_NEW(rpc_call_arena(call->rpc), srv_lookup, 1);
    if (call->lookup)
        *call->lookup = kept;
    return call->lookup;
}

static void on_woken(srv_view_waiter *waiter) {
    srv_lookup *lookup = TOPO_CONTAINER_OF(waiter, srv_lookup, waiter);
    atomic_fetch_sub(&lookup->call->dispatcher->calls->waiting_calls, 1);
    if (rpc_call_is_open(lookup->call->rpc))
        srv_find(lookup->call, &lookup->target, lookup->on_found);
}

static bool start_waiting(srv_call *call, const srv_target *target, srv_found_fn on_found,
                          topo_error *error) {
    srv_calls *calls = call->dispatcher->calls;
    if (call->dispatcher->draining)
        return topo_fail(error, TOPO_UNAVAILABLE, SRV_DRAINING_MESSAGE);
    if (atomic_load(&calls->waiting_calls) >= calls->options.max_waiting_calls)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED,
                         "%" PRIu64
                         " calls are already waiting for jobs, which is the limit; ask again "
                         "later, or raise --max-waiting-calls",
                         calls->options.max_waiting_calls);
    srv_lookup *lookup = keep_lookup(call, target, on_found);
    if (!lookup ||
        !srv_views_wait(call->dispatcher->views, lookup->target.job, &lookup->waiter, on_woken))
        return topo_fail_memory(error);
    atomic_fetch_add(&calls->waiting_calls, 1);
    return true;
}

void srv_find_later(srv_call *call, const srv_target *target, uint64_t seen,
                    srv_found_fn on_found) {
    const srv_compiled *view = srv_views_find(call->dispatcher->views, target->job);
    topo_error error;
    if (view && view->newest && view->newest->number > seen)
        srv_find(call, target, on_found);
    else if (!start_waiting(call, target, on_found, &error))
        rpc_call_fail(call->rpc, &error);
}

bool srv_lookup_is_waiting(const srv_call *call) {
    return call->lookup && call->lookup->waiter.among;
}

void srv_lookup_end(srv_call *call) {
    if (!srv_lookup_is_waiting(call))
        return;
    srv_views_cancel(call->dispatcher->views, &call->lookup->waiter);
    atomic_fetch_sub(&call->dispatcher->calls->waiting_calls, 1);
}

static void on_answered(srv_handoff *handoff, srv_call *call) {
    question *self = TOPO_CONTAINER_OF(handoff, question, handoff);
    if (call && self->code == TOPO_OK)
        call->lookup->on_found(call, &call->lookup->target, &self->found);
    else if (call && self->absent && self->target.wait)
        srv_find_later(call, &call->lookup->target, UINT64_MAX, call->lookup->on_found);
    else if (call)
        rpc_call_finish(call->rpc, self->code, self->message);
    srv_found_unref(&self->found);
    free(self->message);
    free(self);
}

static bool ask_coordinator(srv_call *call, const srv_target *target, srv_found_fn on_found,
                            topo_error *error) {
    /* No job can ever have such a name, so there is nothing to wait for. */
    if (!topo_job_name_check(target->job, error)) {
        if (*target->job)
            error->code = TOPO_NOT_FOUND;
        return false;
    }
    size_t size = strlen(target->job) + 1;
    question *self = keep_lookup(call, target, on_found) ? calloc(1, sizeof *self + size) : NULL;
    if (!self)
        return topo_fail_memory(error);
    self->jobs = call->jobs;
    self->target = *target;
    self->target.job = memcpy(self->name, target->job, size);
    self->target.freshness = NULL;
    if (target->freshness) {
        self->min_revision = target->freshness->min_revision;
        self->newest = target->freshness->newest;
    }
    srv_handoff_start(&self->handoff, call, answer_question, on_answered);
    return true;
}

static bool find_in_view(const srv_call *call, const srv_target *target, srv_found *found) {
    const srv_compiled *view = srv_views_find(call->dispatcher->views, target->job);
    if (!view || !(found->snapshot = srv_compiled_find(view, target->revision)))
        return false;
    const Topod__V1__Freshness *freshness = target->freshness;
    if (freshness && freshness->newest && call->jobs->storage->shared)
        return false;
    if (freshness && !target->revision && found->snapshot->number < freshness->min_revision)
        return false;
    if (!target->base_revision)
        return true;
    found->base = srv_compiled_find(view, target->base_revision);
    found->newest = view->newest;
    return found->base && found->newest;
}

void srv_find(srv_call *call, const srv_target *target, srv_found_fn on_found) {
    srv_found found = {0};
    topo_error error;
    if (find_in_view(call, target, &found))
        on_found(call, target, &found);
    else if (!ask_coordinator(call, target, on_found, &error))
        rpc_call_fail(call->rpc, &error);
}
