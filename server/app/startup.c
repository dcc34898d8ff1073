#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "server/app/daemon.h"
#include "server/runtime/cpus.h"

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

static bool open_store(srv_daemon *daemon, const store_listener *listener, topo_error *error) {
    const srv_options *options = daemon->options;
    srv_storage *storage = &daemon->storage;
    uv_loop_t *loop = &daemon->runtime.uv;
    topo_buf folder = {0};
    if (options->store) {
        store_etcd_config config = {
            .url = options->store,
            .ca_file = options->store_ca,
            .cert_file = options->store_cert,
            .key_file = options->store_key,
            .lease_ms = options->membership.lease_ms,
            .timeout_ms = options->store_timeout_ms,
        };
        storage->store = store_open_etcd(loop, &config, listener, error);
    } else if (choose_data_dir(options, &folder, error)) {
        storage->store =
            store_open_sqlite(loop, &(store_sqlite_config){folder.data}, listener, error);
    }
    if (storage->store) {
        storage->shared = store_is_shared(storage->store);
        topo_log(TOPO_LOG_INFO, "topod " TOPOD_VERSION " keeps its jobs in %s",
                 options->store ? options->store : folder.data);
    }
    topo_buf_fini(&folder);
    return storage->store;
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

static bool listen_for_grpc(srv_daemon *daemon, topo_error *error) {
    srv_runtime *runtime = &daemon->runtime;
    const srv_options *options = daemon->options;
    if (!listen_if_safe(options, &daemon->socket, "--listen", options->listen, error) ||
        !srv_listener_init(&daemon->listener, runtime, daemon->socket.fd, runtime->loops,
                           runtime->worker_count,
                           TOPO_MIN(options->max_connections, daemon->descriptors), error))
        return false;
    /* Health tells nothing of the jobs, so it needs no gate. */
    return !options->health_listen ||
           (srv_socket_listen(&daemon->health_socket, "--health-listen", options->health_listen,
                              error) &&
            srv_listener_init(&daemon->health_listener, runtime, daemon->health_socket.fd,
                              &runtime->loops[runtime->worker_count], 1, HEALTH_CONNECTIONS,
                              error));
}

static bool listen_for_http(srv_daemon *daemon, topo_error *error) {
    const srv_options *options = daemon->options;
    srv_socket socket;
    if (!options->http_listen)
        return true;
    srv_http_site site = {
        .runtime = &daemon->runtime,
        .jobs = &daemon->jobs,
        .membership = daemon->api.membership,
        .has_tls = options->tls_cert,
        .needs_certificate = options->tls_client_ca && !options->access_file,
    };
    if (!listen_if_safe(options, &socket, "--http-listen", options->http_listen, error) ||
        !(daemon->http = srv_http_start(&site, daemon->security.access, daemon->security.tls,
                                        socket.fd, error)))
        return false;
    topo_log(TOPO_LOG_INFO, "HTTP on %s", socket.address);
    return true;
}

static bool make_runtime(srv_daemon *daemon, topo_error *error) {
    const srv_options *options = daemon->options;
    uint64_t cpus = srv_available_cpus();
    srv_runtime_options runtime = {
        .worker_count = options->threads ? options->threads : TOPO_MIN(cpus, DEFAULT_THREADS_MAX),
        .health_loop = options->health_listen,
        .methods = daemon->routes.paths,
        .method_count = daemon->routes.count,
    };
    daemon->descriptors = srv_raise_descriptor_limit(runtime.worker_count);
    return srv_runtime_init(&daemon->runtime, &runtime, error);
}

/* From the lowest layer to the highest. */
static bool make_parts(srv_daemon *daemon, topo_error *error) {
    const srv_options *options = daemon->options;
    srv_runtime *runtime = &daemon->runtime;
    srv_jobs *jobs = &daemon->jobs;
    srv_api *api = &daemon->api;
    daemon->storage.meter = runtime->meter;
    if (!srv_jobs_init(jobs, runtime, &daemon->storage, &options->jobs, error) ||
        !(api->membership = srv_membership_new(jobs, &options->membership, error)))
        return false;
    jobs->hooks = srv_membership_hooks(api->membership);
    srv_calls_options calls = {.routes = &daemon->routes,
                               .jobs = jobs,
                               .context = api,
                               .limits = options->limits,
                               .max_waiting_calls = options->max_waiting_calls};
    return srv_calls_init(&daemon->calls, runtime, &calls, daemon->security.tls,
                          daemon->security.access, error) &&
           srv_health_init(&api->health, runtime, &daemon->storage, error);
}

static void free_settings(srv_daemon *daemon) {
    srv_routes_fini(&daemon->routes);
    srv_security_fini(&daemon->security);
}

bool srv_daemon_set_up(srv_daemon *daemon, const store_listener *listener, topo_error *error) {
    if (!srv_security_load(&daemon->security, daemon->options, error) ||
        !srv_routes_init(&daemon->routes, srv_services, error) || !make_runtime(daemon, error)) {
        free_settings(daemon);
        return false;
    }
    if (make_parts(daemon, error) && listen_for_grpc(daemon, error) &&
        open_store(daemon, listener, error) && srv_runtime_start(&daemon->runtime, error) &&
        listen_for_http(daemon, error))
        return true;
    srv_daemon_tear_down(daemon);
    return false;
}

static void on_store_closed(void *storage) {
    ((srv_storage *)storage)->store = NULL;
}

void srv_daemon_tear_down(srv_daemon *daemon) {
    srv_runtime *runtime = &daemon->runtime;
    runtime->phase = SRV_DRAINING;
    if (daemon->api.membership)
        srv_membership_drain(daemon->api.membership);
    srv_listener_close(&daemon->listener);
    srv_listener_close(&daemon->health_listener);
    srv_http_stop(daemon->http);
    srv_calls_close(&daemon->calls);
    srv_runtime_stop(runtime);
    if (daemon->storage.store)
        store_close(daemon->storage.store, on_store_closed, &daemon->storage);
    for (srv_runtime_settle(runtime); daemon->storage.store; srv_runtime_settle(runtime))
        uv_run(&runtime->uv, UV_RUN_ONCE);

    srv_health_fini(&daemon->api.health);
    srv_calls_fini(&daemon->calls);
    srv_membership_free(daemon->api.membership);
    srv_jobs_fini(&daemon->jobs);
    srv_runtime_fini(runtime);
    free_settings(daemon);
}
