#include "server/runtime/pool.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#include "base/priority.h"

#define SHARED_THREADS 4

static void do_nothing(uv_work_t *work) {
    (void)work;
}

/* libuv starts the pool at its first use, and the threads inherit this one's name and priority. */
static void start_from_background(void *arg) {
    (void)arg;
    uv_loop_t loop;
    uv_work_t work;
    pthread_setname_np(pthread_self(), "topod-pool");
    topo_priority_background();
    if (uv_loop_init(&loop) != 0)
        return;
    uv_queue_work(&loop, &work, do_nothing, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}

void srv_pool_start(size_t loop_count) {
    char size[24];
    snprintf(size, sizeof size, "%zu",
             loop_count * (SRV_POOL_COSTLY_QUERIES + SRV_POOL_SLOW_QUERIES) + SHARED_THREADS);
    setenv("UV_THREADPOOL_SIZE", size, 0);
    uv_thread_t thread;
    if (uv_thread_create(&thread, start_from_background, NULL) == 0)
        uv_thread_join(&thread);
}
