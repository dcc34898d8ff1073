#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "server/app/daemon.h"
#include "server/app/security.h"
#include "server/calls/routes.h"
#include "server/jobs/registry.h"
#include "server/membership/membership.h"
#include "server/runtime/cpus.h"
#include "server/runtime/pool.h"

#define DEFAULT_THREADS_MAX 8
#define HEALTH_CONNECTIONS 128

static bool choose_data_dir(const srv_options *options, topo_buf *out, topo_error *error) {
    const char *state = getenv("XDG_STATE_HOME");
    char home[PATH_MAX];
    if (options->data_dir)
        topo_buf_puts(out, options->data_dir);
    else if (state && *state == '/')
        topo_buf_printf(out, "%s/topod", state);
    else if (uv_os_homedir(home, &(size_t){sizeof home}) == 0 && *home)
        topo_buf_printf(out, "%s/.local/state/topod", home);
    else
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "there is no home folder to keep jobs in; give --data-dir");
    return !out->failed || topo_fail_memory(error);
}

static bool open_store(srv_core *core, const store_listener *listener, topo_error *error) {
    const srv_options *options = core->options;
    topo_buf folder = {0};
    if (options->store) {
        store_etcd_config config = {
            .url = options->store,
            .ca_file = options->store_ca,
            .cert_file = options->store_cert,
            .key_file = options->store_key,
            .lease_ms = options->store_lease_ms,
            .timeout_ms = options->store_timeout_ms,
        };
        core->store = store_open_etcd(&core->uv, &config, listener, error);
    } else if (choose_data_dir(options, &folder, error)) {
        core->store =
            store_open_sqlite(&core->uv, &(store_sqlite_config){folder.data}, listener, error);
    }
    if (core->store) {
        core->store_shared = store_is_shared(core->store);
        topo_log(TOPO_LOG_INFO, "topod " TOPOD_VERSION " keeps its jobs in %s",
                 options->store ? options->store : folder.data);
    }
    topo_buf_fini(&folder);
    return core->store;
}

static bool make_loops(srv_daemon *daemon, topo_error *error) {
    srv_core *core = &daemon->core;
    srv_pool_start(daemon->worker_count);
    size_t count = daemon->worker_count + (core->options->health_listen != NULL);
    core->metrics = srv_metrics_new(count + 1, core->routes->paths, core->routes->count);
    core->loops = calloc(count, sizeof *core->loops);
    core->registry = srv_registry_new(core);
    if (!core->metrics || !core->loops || !core->registry)
        return topo_fail_memory(error);
    core->meter = srv_metrics_meter(core->metrics, 0);
    for (; core->loop_count < count; core->loop_count++)
        if (!srv_loop_init(&core->loops[core->loop_count], core, core->loop_count,
                           core->loop_count == daemon->worker_count, error))
            return false;
    return true;
}

static bool listen_if_safe(const srv_options *options, srv_socket *socket, const char *flag,
                           const char *address, topo_error *error) {
    if (!srv_socket_listen(socket, flag, address, error))
        return false;
    if (srv_security_check_exposure(options, socket, flag, error))
        return true;
    close(socket->fd);
    return false;
}

static bool listen_for_grpc(srv_daemon *daemon, size_t descriptors, topo_error *error) {
    srv_core *core = &daemon->core;
    const srv_options *options = core->options;
    if (!listen_if_safe(options, &daemon->socket, "--listen", options->listen, error) ||
        !srv_listener_init(&daemon->listener, core, daemon->socket.fd, core->loops,
                           daemon->worker_count, TOPO_MIN(options->max_connections, descriptors),
                           error))
        return false;
    /* Health tells nothing of the jobs, so it needs no gate. */
    return !options->health_listen ||
           (srv_socket_listen(&daemon->health_socket, "--health-listen", options->health_listen,
                              error) &&
            srv_listener_init(&daemon->health_listener, core, daemon->health_socket.fd,
                              &core->loops[daemon->worker_count], 1, HEALTH_CONNECTIONS, error));
}

static bool listen_for_http(srv_daemon *daemon, topo_error *error) {
    const srv_options *options = daemon->core.options;
    srv_socket socket;
    if (!options->http_listen)
        return true;
    if (!listen_if_safe(options, &socket, "--http-listen", options->http_listen, error) ||
        !(daemon->http = srv_http_start(&daemon->core, socket.fd, error)))
        return false;
    topo_log(TOPO_LOG_INFO, "HTTP on %s", socket.address);
    return true;
}

bool srv_daemon_set_up(srv_daemon *daemon, const store_listener *listener, topo_error *error) {
    srv_core *core = &daemon->core;
    uint64_t cpus = srv_available_cpus();
    daemon->worker_count =
        core->options->threads ? core->options->threads : TOPO_MIN(cpus, DEFAULT_THREADS_MAX);
    size_t descriptors = srv_raise_descriptor_limit(daemon->worker_count);
    srv_membership_options membership = {.host_timeout_ms = core->options->host_timeout_ms,
                                         .grace_period_ms = core->options->grace_period_ms};
    daemon->has_mailbox = topo_mailbox_init(&core->mailbox, &core->uv, error);
    if (!daemon->has_mailbox || !srv_security_load(core, error) ||
        !(core->routes = srv_routes_new(error)) || !make_loops(daemon, error) ||
        !listen_for_grpc(daemon, descriptors, error) || !open_store(core, listener, error) ||
        !(core->membership = srv_membership_new(core, &membership, error)))
        return false;
    for (size_t i = 0; i < core->loop_count; i++)
        if (!srv_loop_start(&core->loops[i], error))
            return false;
    return listen_for_http(daemon, error);
}

static void on_store_closed(void *core) {
    ((srv_core *)core)->store = NULL;
}

/* With the other threads gone, this one delivers every message and waits for the store and the
 * pool, until nothing more comes of them. */
static void settle(srv_core *core) {
    for (bool busy = true; busy;) {
        busy = topo_mailbox_deliver(&core->mailbox);
        for (size_t i = 0; i < core->loop_count; i++)
            busy |= topo_mailbox_deliver(&core->loops[i].mailbox);
        if (!busy && (core->store || core->uv.active_reqs.count)) {
            uv_run(&core->uv, UV_RUN_ONCE);
            busy = true;
        }
    }
}

void srv_daemon_tear_down(srv_daemon *daemon) {
    srv_core *core = &daemon->core;
    srv_listener_close(&daemon->listener);
    srv_listener_close(&daemon->health_listener);
    srv_http_stop(daemon->http);
    for (size_t i = 0; i < core->loop_count; i++)
        srv_loop_stop(&core->loops[i]);
    if (core->store)
        store_close(core->store, on_store_closed, core);
    if (daemon->has_mailbox)
        settle(core);
    if (core->membership)
        srv_membership_free(core->membership);
    if (daemon->has_mailbox)
        topo_mailbox_close(&core->mailbox);
    for (size_t i = 0; i < core->loop_count; i++)
        srv_loop_fini(&core->loops[i]);
    uv_run(&core->uv, UV_RUN_DEFAULT);

    free(core->loops);
    srv_registry_free(core->registry);
    topo_map_fini(&core->changing);
    srv_metrics_free(core->metrics);
    srv_routes_free(core->routes);
    srv_access_unref(core->access);
    rpc_tls_unref(core->tls);
}
