/* From an order to running workers. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "client/cli/launch/engine.h"
#include "client/cli/launch/environment.h"
#include "client/cli/launch/folders.h"
#include "client/cli/launch/workers_state.h"
#include "client/cli/support/alloc.h"
#include "topology/hostlist.h"

static Topod__V1__Worker worker_of(uint32_t rank) {
    Topod__V1__Worker who = TOPOD__V1__WORKER__INIT;
    who.id_case = TOPOD__V1__WORKER__ID_RANK;
    who.rank = rank;
    return who;
}

/* A GetRankResponse for each of the order's ranks, or NULL. */
static void **ask_ranks(cli_workers *self, const Topod__V1__ReplicaOrder *order,
                        topo_error *error) {
    topo_arena *arena = &self->arena;
    const ProtobufCMessage **requests =
        CLI_ARENA_NEW(arena, const ProtobufCMessage *, order->n_ranks);
    for (size_t i = 0; i < order->n_ranks; i++) {
        Topod__V1__GetRankRequest *request = CLI_ARENA_NEW(arena, Topod__V1__GetRankRequest, 1);
        topod__v1__get_rank_request__init(request);
        request->job = (char *)self->options->job;
        request->revision = order->revision;
        request->worker = CLI_ARENA_NEW(arena, Topod__V1__Worker, 1);
        *request->worker = worker_of(order->ranks[i]);
        requests[i] = &request->base;
    }
    void **replies = CLI_ARENA_NEW(arena, void *, order->n_ranks);
    return client_call_all(self->options->client, requests, order->n_ranks, CLI_QUERY_MS, arena,
                           replies, error)
               ? replies
               : NULL;
}

/* A rank's group across the replicas, or NULL. */
static const Topod__V1__Group *ask_replicas(cli_workers *self, const Topod__V1__ReplicaOrder *order,
                                            uint32_t rank, topo_error *error) {
    Topod__V1__Worker who = worker_of(rank);
    Topod__V1__GetGroupsRequest groups = TOPOD__V1__GET_GROUPS_REQUEST__INIT;
    groups.job = (char *)self->options->job;
    groups.revision = order->revision;
    groups.worker = &who;
    /* By kind, since a mesh may call that axis anything. */
    groups.kind = TOPOD__V1__PARALLEL_AXIS__PARALLEL_AXIS_DATA;
    const Topod__V1__GetGroupsResponse *reply =
        client_call_within(self->options->client, &groups.base, CLI_QUERY_MS, &self->arena, error);
    if (reply && !reply->group)
        topo_error_set(error, TOPO_INTERNAL, "the daemon's reply holds no group");
    return reply ? reply->group : NULL;
}

/* What fails here is told of by the relays, which then cannot open their files. */
static const char *make_log_folder(cli_workers *self, const Topod__V1__ReplicaOrder *order) {
    if (!self->options->log_dir)
        return NULL;
    char *path = cli_arena_printf(&self->arena, "%s/%s/attempt-%" PRIu64, self->options->log_dir,
                                  order->run->id, order->attempt);
    cli_make_folders(path);
    return path;
}

static bool relay_output(cli_workers *self, cli_worker *w, const char *log_folder,
                         cli_process *process, topo_error *error) {
    topo_arena *arena = &self->arena;
    const char *tag =
        self->options->tag_output ? cli_arena_printf(arena, "[rank %u] ", w->rank) : "";
    const char *log =
        log_folder ? cli_arena_printf(arena, "%s/rank-%u.log", log_folder, w->rank) : NULL;
    return (!log && !*tag) ||
           ((w->out = cli_relay_new(STDOUT_FILENO, tag, log, &process->out, error)) &&
            (w->err = cli_relay_new(STDERR_FILENO, tag, log, &process->err, error)));
}

/* A process for each rank. */
static bool plan_workers(cli_workers *self, const Topod__V1__ReplicaOrder *order,
                         cli_process *processes, topo_error *error) {
    void **told = ask_ranks(self, order, error);
    if (!told)
        return false;
    for (size_t i = 0; i < order->n_ranks; i++) {
        const Topod__V1__GetRankResponse *worker = told[i];
        const Topod__V1__Group *replicas = NULL; /* unless its replica is a world of its own */
        if (worker->rank_count != order->rank_count &&
            !(replicas = ask_replicas(self, order, order->ranks[i], error)))
            return false;
        self->all[self->count++] =
            (cli_worker){order->ranks[i], CLI_STILL_RUNNING, cli_world_rank(worker, replicas)};
        self->independent = replicas;
        processes[i].argv = self->options->program;
        cli_append_worker_variables(&processes[i].variables, order, i, worker, replicas);
        if (!cli_append_visible_devices(&processes[i].variables, self->options->devices,
                                        order->devices, order->n_devices, replicas, error))
            return false;
    }
    client_close_idle(self->options->client);
    return true;
}

/* Each of an engine's processes goes by the first of its ranks. */
static bool plan_engine(cli_workers *self, const char *host, const Topod__V1__ReplicaOrder *order,
                        cli_process *processes, topo_error *error) {
    cli_engine_job job;
    cli_engine_processes planned;
    if (!cli_engine_plan(self->options, host, order, &job, &planned, &self->arena, error))
        return false;
    self->independent = job.independent;
    for (size_t i = 0; i < planned.count; i++) {
        const cli_engine_process *process = &planned.items[i];
        uint32_t rank = order->ranks[process->first];
        topo_buf *variables = &processes[i].variables;
        self->all[self->count++] = (cli_worker){rank, CLI_STILL_RUNNING};
        processes[i].argv = process->args;
        cli_append_engine_variables(variables, order, topo_span_index(&job.replicas, rank));
        if (process->variable)
            topo_buf_append(variables, process->variable, strlen(process->variable) + 1);
        if (order->n_devices == order->n_ranks &&
            !cli_append_visible_devices(variables, self->options->devices,
                                        order->devices + process->first, process->count, true,
                                        error))
            return false;
    }
    return true;
}

static void announce(cli_workers *self, const char *host, const Topod__V1__ReplicaOrder *order) {
    topo_buf text = {0};
    topo_append_ranges(&text, order->ranks, order->n_ranks);
    if (self->independent)
        topo_buf_printf(&text, " for replica %u", order->run->replica);
    else
        topo_buf_printf(&text, " of %u", order->rank_count);
    topo_buf_printf(&text, ", revision %" PRIu64, order->revision);
    if (order->run->restart_count > 0)
        topo_buf_printf(&text, ", restart %u of %u", order->run->restart_count,
                        order->run->max_restarts);
    cli_board_set(self->board, "%s", "");
    cli_board_say(self->board, "%s starts rank%s %s", host, order->n_ranks > 1 ? "s" : "",
                  topo_buf_text(&text));
    topo_buf_fini(&text);
}

static bool start_monitor(cli_workers *self, topo_error *error) {
    if (!self->folder)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "--hang-timeout needs a temporary folder; set TMPDIR to one");
    cli_watched *watched = CLI_ARENA_NEW(&self->arena, cli_watched, self->count);
    for (size_t i = 0; i < self->count; i++)
        watched[i] = (cli_watched){self->all[i].rank, self->all[i].world_rank};
    self->monitor = cli_monitor_new(self->folder, watched, self->count,
                                    self->options->hang_timeout_ms, self->board, error);
    return self->monitor != NULL;
}

static bool start_processes(cli_workers *self, const char *host,
                            const Topod__V1__ReplicaOrder *order, cli_process *processes,
                            topo_error *error) {
    const client_handle *client = self->options->client;
    const char *log_folder = make_log_folder(self, order);
    self->folder = cli_make_private_folder(&self->arena);
    if (self->options->hang_timeout_ms && !start_monitor(self, error))
        return false;
    for (size_t i = 0; i < self->count; i++) {
        cli_worker *w = &self->all[i];
        topo_buf *variables = &processes[i].variables;
        if (self->folder) {
            w->error_file =
                cli_arena_printf(&self->arena, "%s/error-%u.json", self->folder, w->rank);
            topo_buf_printf(variables, "TORCHELASTIC_ERROR_FILE=%s%c", w->error_file, '\0');
        }
        if (self->monitor)
            cli_monitor_append_variables(self->monitor, i, variables);
        if (client_proxy_path(client))
            topo_buf_printf(variables, CLIENT_PROXY_VARIABLE "=%s %s%c", client_proxy_path(client),
                            client_server(client), '\0');
        cli_need(variables->failed ? NULL : variables);
        if (!relay_output(self, w, log_folder, &processes[i], error))
            return false;
    }
    announce(self, host, order);
    self->running = self->count;
    cli_keeper_options options = {processes, self->count, self->options->stop_timeout_ms,
                                  self->folder,
                                  "topoctl: stopping the workers: " CLI_LEASE_CAUSE "\n"};
    return cli_keeper_init(&self->keeper, &options, error);
}

static bool watch(const cli_workers *self, int fd, topo_error *error) {
    return epoll_ctl(self->poll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN}) == 0 ||
           topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot watch the workers: %s",
                     strerror(errno));
}

cli_workers *cli_workers_start(const cli_workers_options *options, const char *host,
                               const Topod__V1__ReplicaOrder *order, cli_board *board,
                               cli_monitor **monitor, topo_error *error) {
    cli_workers *self = cli_need(malloc(sizeof *self));
    *self = (cli_workers){options, board, .poll_fd = epoll_create1(EPOLL_CLOEXEC),
                          .timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
    self->all = CLI_ARENA_NEW(&self->arena, cli_worker, order->n_ranks);
    cli_process *processes = CLI_ARENA_NEW(&self->arena, cli_process, order->n_ranks);
    bool ok = watch(self, self->timer_fd, error) &&
              (options->engine ? plan_engine(self, host, order, processes, error)
                               : plan_workers(self, order, processes, error)) &&
              start_processes(self, host, order, processes, error) &&
              watch(self, self->keeper.fd, error) &&
              (!self->monitor || watch(self, cli_monitor_fd(self->monitor), error));
    for (size_t i = 0; i < self->count; i++) {
        topo_buf_fini(&processes[i].variables);
        if (processes[i].out)
            close(processes[i].out);
        if (processes[i].err)
            close(processes[i].err);
    }
    *monitor = ok ? self->monitor : NULL;
    if (!ok) {
        cli_monitor_free(self->monitor);
        cli_workers_free(self);
    }
    return ok ? self : NULL;
}

void cli_workers_free(cli_workers *self) {
    if (!self)
        return;
    if (self->keeper.pid > 0)
        cli_keeper_fini(&self->keeper);
    if (self->folder)
        cli_remove_folder(self->folder);
    for (size_t i = 0; i < self->count; i++) {
        cli_relay_release(self->all[i].out);
        cli_relay_release(self->all[i].err);
    }
    close(self->poll_fd);
    close(self->timer_fd);
    topo_arena_fini(&self->arena);
    free(self);
}
