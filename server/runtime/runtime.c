#include "server/runtime/runtime.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "server/runtime/pool.h"

static bool open_loop(uv_loop_t *uv, topo_mailbox *mailbox, topo_error *error) {
    int status = uv_loop_init(uv);
    if (status != 0)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot make an event loop: %s",
                         uv_strerror(status));
    if (topo_mailbox_init(mailbox, uv, error))
        return true;
    uv_loop_close(uv);
    return false;
}

static void close_loop(uv_loop_t *uv, topo_mailbox *mailbox) {
    topo_mailbox_close(mailbox);
    uv_run(uv, UV_RUN_DEFAULT);
    uv_loop_close(uv);
}

static void on_beat(uv_timer_t *beat) {
    srv_meter_beat(TOPO_CONTAINER_OF(beat, srv_loop, beat)->meter, topo_monotonic_ms());
}

static bool add_loop(srv_runtime *runtime, topo_error *error) {
    size_t index = runtime->loop_count;
    srv_loop *loop = &runtime->loops[index];
    *loop = (srv_loop){.runtime = runtime,
                       .index = index,
                       .health_only = index == runtime->worker_count,
                       .meter = srv_metrics_meter(runtime->metrics, index + 1)};
    if (!open_loop(&loop->uv, &loop->mailbox, error))
        return false;
    uv_timer_init(&loop->uv, &loop->beat);
    uv_timer_start(&loop->beat, on_beat, 0, SRV_BEAT_INTERVAL_MS);
    runtime->loop_count++;
    return true;
}

static bool add_loops(srv_runtime *runtime, const srv_runtime_options *options, topo_error *error) {
    size_t count = options->worker_count + options->health_loop;
    runtime->metrics = srv_metrics_new(count + 1, options->methods, options->method_count);
    runtime->loops = calloc(count, sizeof *runtime->loops);
    if (!runtime->metrics || !runtime->loops)
        return topo_fail_memory(error);
    runtime->meter = srv_metrics_meter(runtime->metrics, 0);
    while (runtime->loop_count < count)
        if (!add_loop(runtime, error))
            return false;
    return true;
}

bool srv_runtime_init(srv_runtime *runtime, const srv_runtime_options *options, topo_error *error) {
    *runtime = (srv_runtime){.worker_count = options->worker_count};
    if (!open_loop(&runtime->uv, &runtime->mailbox, error))
        return false;
    srv_pool_start(options->worker_count);
    if (add_loops(runtime, options, error))
        return true;
    srv_runtime_stop(runtime);
    srv_runtime_fini(runtime);
    return false;
}

static void run(void *arg) {
    srv_loop *loop = arg;
    pthread_setname_np(pthread_self(), loop->health_only ? "topod-health" : "topod-loop");
    uv_run(&loop->uv, UV_RUN_DEFAULT);
}

bool srv_runtime_start(srv_runtime *runtime, topo_error *error) {
    for (srv_loop *loop = runtime->loops; loop < runtime->loops + runtime->loop_count; loop++) {
        int status = uv_thread_create(&loop->thread, run, loop);
        if (status != 0)
            return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot start a thread: %s",
                             uv_strerror(status));
        loop->running = true;
    }
    return true;
}

/* The mailbox stays open, since the coordinator may still have handoffs to return. */
static void on_stop(topo_message *message) {
    srv_loop *loop = TOPO_CONTAINER_OF(message, srv_loop, stop);
    uv_close((uv_handle_t *)&loop->beat, NULL);
    uv_unref((uv_handle_t *)&loop->mailbox.wake);
}

void srv_runtime_stop(srv_runtime *runtime) {
    for (srv_loop *loop = runtime->loops; loop < runtime->loops + runtime->loop_count; loop++) {
        topo_mailbox_post(&loop->mailbox, &loop->stop, on_stop);
        if (loop->running)
            uv_thread_join(&loop->thread);
        else
            uv_run(&loop->uv, UV_RUN_DEFAULT);
    }
}

void srv_runtime_settle(srv_runtime *runtime) {
    for (bool busy = true; busy;) {
        busy = topo_mailbox_deliver(&runtime->mailbox);
        for (size_t i = 0; i < runtime->loop_count; i++)
            busy |= topo_mailbox_deliver(&runtime->loops[i].mailbox);
        if (!busy && runtime->uv.active_reqs.count) {
            uv_run(&runtime->uv, UV_RUN_ONCE);
            busy = true;
        }
    }
}

void srv_runtime_fini(srv_runtime *runtime) {
    for (size_t i = 0; i < runtime->loop_count; i++)
        close_loop(&runtime->loops[i].uv, &runtime->loops[i].mailbox);
    close_loop(&runtime->uv, &runtime->mailbox);
    free(runtime->loops);
    srv_metrics_free(runtime->metrics);
}
