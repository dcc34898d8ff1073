#include "server/pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <uv.h>

#define NICER_BY 10
#define SHARED_THREADS 4

static void do_nothing(uv_work_t *work) {
    (void)work;
}

/* On Linux a priority is a thread's own, and the threads that it starts inherit it. */
static void start_from_nicer_thread(void *arg) {
    (void)arg;
    uv_loop_t loop;
    uv_work_t work;
    if (setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICER_BY) != 0 ||
        uv_loop_init(&loop) != 0)
        return;
    uv_queue_work(&loop, &work, do_nothing, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}

void srv_pool_start(size_t loop_count) {
    char size[24];
    snprintf(size, sizeof size, "%zu", loop_count + SHARED_THREADS);
    setenv("UV_THREADPOOL_SIZE", size, 0);
    uv_thread_t thread;
    if (uv_thread_create(&thread, start_from_nicer_thread, NULL) == 0)
        uv_thread_join(&thread);
}
