#include "rpc/driver.h"

#include <stdlib.h>

#include "rpc/transport.h"

static void stay_awake(uv_idle_t *idle) {
    (void)idle;
}

static void wake(rpc_engine *engine) {
    rpc_driver *driver = engine->driver;
    uv_idle_start(&driver->idle, stay_awake);
}

static void on_timer(uv_timer_t *timer) {
    rpc_driver *driver = timer->data;
    driver->timer_due_ms = UINT64_MAX;
    wake(driver->engine);
}

/* Waking early is harmless, so the loop's timer is only ever brought forward. */
static void set_timer(rpc_driver *driver) {
    const rpc_timer *first = driver->engine->timers.first;
    if (!first || first->due_ms >= driver->timer_due_ms)
        return;
    uint64_t now_ms = rpc_engine_tick(driver->engine);
    driver->timer_due_ms = first->due_ms;
    uv_update_time(driver->timer.loop);
    uv_timer_start(&driver->timer, on_timer, first->due_ms > now_ms ? first->due_ms - now_ms : 0,
                   0);
}

/* Each is served once, so that one that always has more to do cannot keep the loop from polling. */
static void serve_dirty(rpc_driver *driver) {
    topo_list turn;
    topo_list_init(&turn);
    topo_list_splice(&turn, &driver->engine->dirty);
    topo_list *link;
    while ((link = topo_list_pop(&turn))) {
        rpc_engine_tick(driver->engine);
        driver->serve(TOPO_CONTAINER_OF(link, rpc_session, link));
    }
}

static void on_check(uv_check_t *check) {
    rpc_driver *driver = check->data;
    rpc_engine *engine = driver->engine;
    if (engine->timers.first)
        rpc_timers_run(&engine->timers, rpc_engine_tick(engine));
    rpc_transport_resume_handshakes(driver);
    serve_dirty(driver);
    set_timer(driver);
    if (topo_list_empty(&engine->dirty) && topo_list_empty(&driver->handshakes))
        uv_idle_stop(&driver->idle);
    else
        wake(engine);
    driver->turn_ended(driver);
}

bool rpc_driver_start(rpc_driver *driver, uv_loop_t *loop) {
    if (!(driver->input = malloc(RPC_READ_SIZE)))
        return false;
    driver->engine->driver = driver;
    driver->engine->wake = wake;
    driver->timer_due_ms = UINT64_MAX;
    topo_list_init(&driver->handshakes);
    uv_check_init(loop, &driver->check);
    uv_idle_init(loop, &driver->idle);
    uv_timer_init(loop, &driver->timer);
    driver->check.data = driver->idle.data = driver->timer.data = driver;
    driver->open_handles = 3;
    uv_check_start(&driver->check, on_check);
    return true;
}

void rpc_driver_handle_closed(rpc_driver *driver) {
    if (--driver->open_handles)
        return;
    free(driver->input);
    topo_buf_fini(&driver->output);
    topo_buf_fini(&driver->encrypted);
    driver->closed(driver);
}

static void on_closed(uv_handle_t *handle) {
    rpc_driver_handle_closed(handle->data);
}

void rpc_driver_close(rpc_driver *driver) {
    driver->engine->wake = NULL;
    uv_close((uv_handle_t *)&driver->check, on_closed);
    uv_close((uv_handle_t *)&driver->idle, on_closed);
    uv_close((uv_handle_t *)&driver->timer, on_closed);
}
