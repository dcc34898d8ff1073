#include "client/cli/launch/core/steps.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "client/cli/launch/core/task.h"
#include "client/cli/support/alloc.h"
#include "rpc/copy.h"

/* A host that has failed its check tries again after this long. */
#define RECHECK_MS 30000

#define RENEW_MS 1000

/* Workers that were suspended for so long that they may have been replaced wait up to this long for
 * the daemon's word, before they go on. */
#define RESUME_MS 5000

/* If a launcher finds the daemon gone within this of a stall, it has been missed since it stalled.
 */
#define NOTICE_MS 15000

static void take_time(cli_steps *steps, uint64_t now_ms) {
    if (steps->due_ms < now_ms && now_ms - steps->due_ms > CLI_STALL_MS &&
        steps->woke_ms < steps->due_ms) {
        steps->stalled_ms = steps->due_ms;
        steps->woke_ms = now_ms;
    }
    steps->now_ms = now_ms;
}

static cli_task *add_task(cli_steps *steps, uint32_t world) {
    cli_task *task = cli_need(calloc(1, sizeof *task));
    task->world = world;
    topod__v1__worker_report__init(&task->report);
    task->report.replica = world ? world - 1 : 0;
    topo_list_append(&steps->tasks, &task->link);
    return task;
}

static void free_task(cli_steps *steps, cli_task *task) {
    steps->config.effects->release(steps->config.user, task);
    topo_list_remove(&task->link);
    cli_neighbours_fini(&task->neighbours);
    rpc_copy_free(task->report.ticket);
    rpc_copy_free(task->report.progress);
    free(task);
}

static cli_task *whole_task(const cli_steps *steps) {
    return CLI_TASK_AT(steps->tasks.next);
}

void cli_steps_init(cli_steps *steps, const cli_steps_config *config, uint64_t now_ms) {
    *steps = (cli_steps){.config = *config,
                         .now_ms = now_ms,
                         .reports_changed = true,
                         .lost_ms = CLI_NEVER,
                         .waiting_since_ms = CLI_NEVER,
                         .suspended_ms = CLI_NEVER,
                         .resume_ms = CLI_NEVER};
    topo_list_init(&steps->tasks);
    add_task(steps, 0);
}

void cli_steps_fini(cli_steps *steps) {
    TOPO_LIST_FOREACH (link, &steps->tasks)
        free_task(steps, CLI_TASK_AT(link));
    cli_endings_fini(&steps->endings);
}

void cli_steps_say(cli_steps *steps, const cli_task *task, const char *format, ...) {
    topo_error line;
    va_list args;
    va_start(args, format);
    topo_error_setv(&line, TOPO_OK, format, args);
    va_end(args);
    if (task && task->world)
        topo_error_prefix(&line, "replica %u", task->world - 1);
    steps->config.effects->say(steps->config.user, line.message);
}

bool cli_steps_are_busy(const cli_steps *steps) {
    TOPO_LIST_FOREACH (link, &steps->tasks) {
        if (CLI_TASK_AT(link)->busy)
            return true;
    }
    return false;
}

bool cli_steps_are_over(const cli_steps *steps) {
    return steps->leaving && !cli_steps_are_busy(steps);
}

void cli_steps_leave(cli_steps *steps, int exit_code, const char *format, ...) {
    if (steps->leaving)
        return;
    steps->leaving = true;
    steps->exit_code = exit_code;
    va_list args;
    va_start(args, format);
    topo_error_setv(&steps->reason, TOPO_ABORTED, format, args);
    va_end(args);
    TOPO_LIST_FOREACH (link, &steps->tasks)
        cli_task_stop(steps, CLI_TASK_AT(link),
                      steps->leave_signal ? steps->leave_signal : SIGTERM);
}

/* ---- The daemon ---- */

static Topod__V1__ReplicaOrder own_order(const Topod__V1__JoinResponse *reply) {
    static Topod__V1__Run no_run = TOPOD__V1__RUN__INIT;
    Topod__V1__ReplicaOrder order = TOPOD__V1__REPLICA_ORDER__INIT;
    order.revision = reply->revision;
    order.n_ranks = reply->n_ranks;
    order.ranks = reply->ranks;
    order.n_devices = reply->n_devices;
    order.devices = reply->devices;
    order.rank_count = reply->rank_count;
    order.node_rank = reply->node_rank;
    order.node_count = reply->node_count;
    order.step = reply->step;
    order.attempt = reply->attempt;
    order.run = reply->run ? reply->run : &no_run;
    order.ticket = reply->ticket;
    order.recorded = reply->recorded;
    order.n_peers = reply->n_peers;
    order.peers = reply->peers;
    return order;
}

static void give_order(cli_steps *steps, uint32_t world, const Topod__V1__ReplicaOrder *order) {
    topo_list *link = steps->tasks.next;
    while (link != &steps->tasks && CLI_TASK_AT(link)->world != world)
        link = link->next;
    cli_task *task = link != &steps->tasks ? CLI_TASK_AT(link) : add_task(steps, world);
    task->order = order;
    if (order->step == CLI_STEP(RUN) && task->report.state == CLI_WORKERS(RUNNING))
        cli_neighbours_update(&task->neighbours, order->peers, order->n_peers,
                              steps->reply->readiness && steps->reply->readiness->ready);
}

static void tell_news(cli_steps *steps, const Topod__V1__JoinResponse *reply) {
    for (size_t i = 0; !steps->warned && i < reply->n_warnings; i++)
        cli_steps_say(steps, NULL, "warning: %s", reply->warnings[i]);
    steps->warned |= reply->n_warnings > 0;
    bool has_run = false;
    TOPO_LIST_FOREACH (link, &steps->tasks)
        has_run |= CLI_TASK_AT(link)->has_run;
    if (*reply->dismissal && !steps->leaving) {
        cli_steps_say(steps, NULL, "leaving the run to the other hosts: %s", reply->dismissal);
        cli_steps_leave(steps, 0, "dismissed");
    } else if (reply->spare && has_run && !steps->displaced && !steps->leaving) {
        cli_steps_say(steps, NULL, "%s was replaced or is no longer needed, and is now a spare",
                      reply->host);
        steps->displaced = true;
    }
}

void cli_steps_hear(cli_steps *steps, const Topod__V1__JoinResponse *reply) {
    if (!steps->reply)
        steps->admitted_unix_ms = reply->unix_ms;
    steps->reply = reply;
    steps->own = own_order(reply);
    if (steps->resume_ms != CLI_NEVER)
        steps->resume_ms = 0;
    tell_news(steps, reply);
    TOPO_LIST_FOREACH (link, &steps->tasks)
        CLI_TASK_AT(link)->order = NULL;
    if (!reply->n_replicas)
        give_order(steps, 0, &steps->own);
    for (size_t i = 0; i < reply->n_replicas; i++) {
        if (reply->replicas[i]->run)
            give_order(steps, reply->replicas[i]->run->replica + 1, reply->replicas[i]);
    }
    for (size_t i = 0; i < reply->n_endings; i++)
        cli_endings_add(&steps->endings, reply->endings[i]->world,
                        reply->endings[i]->attempt_start_unix_ms);
}

static bool is_news(cli_steps *steps, const char *trouble) {
    uint64_t digest = topo_hash(0, trouble, strlen(trouble)) | 1;
    for (size_t i = 0; i < TOPO_COUNT(steps->told) && steps->told[i] != digest; i++) {
        if (!steps->told[i]) {
            steps->told[i] = digest;
            return true;
        }
    }
    return false;
}

void cli_steps_trouble(cli_steps *steps, const char *trouble, uint64_t now_ms) {
    bool was_lost = steps->lost_ms != CLI_NEVER, busy = cli_steps_are_busy(steps);
    if (!was_lost)
        memset(steps->told, 0, sizeof steps->told);
    if (busy && trouble && is_news(steps, trouble))
        cli_steps_say(steps, NULL, "%s; the workers carry on: %s",
                      was_lost ? "still no daemon" : "lost the daemon", trouble);
    else if (busy && was_lost && !trouble)
        cli_steps_say(steps, NULL, "the daemon is back");
    take_time(steps, now_ms);
    uint64_t since_ms =
        steps->woke_ms && now_ms < steps->woke_ms + NOTICE_MS ? steps->stalled_ms : now_ms;
    steps->lost_ms = trouble ? TOPO_MIN(steps->lost_ms, since_ms) : CLI_NEVER;
    if (trouble)
        topo_error_set(&steps->trouble, TOPO_UNAVAILABLE, "%s", trouble);
}

static void send_reports(cli_steps *steps) {
    topo_buf replicas = {0};
    TOPO_LIST_FOREACH (link, &steps->tasks) {
        Topod__V1__WorkerReport *report = &CLI_TASK_AT(link)->report;
        report->leaving = steps->leave_signal != 0;
        report->admitted_unix_ms = steps->admitted_unix_ms;
        if (CLI_TASK_AT(link)->world)
            memcpy(cli_need(topo_buf_extend(&replicas, sizeof(void *))), &report, sizeof(void *));
    }
    Topod__V1__JoinRequest reports = TOPOD__V1__JOIN_REQUEST__INIT;
    reports.report = &whole_task(steps)->report;
    reports.replicas = (void *)replicas.data;
    reports.n_replicas = replicas.size / sizeof(void *);
    steps->config.effects->report(steps->config.user, &reports);
    topo_buf_fini(&replicas);
    steps->joined = true;
    steps->reports_changed = false;
}

/* ---- The check ---- */

bool cli_steps_know_fitness(cli_steps *steps) {
    if (!steps->config.effects->check)
        return true;
    bool stale = *steps->unfitness && steps->fitness == CLI_FITNESS_KNOWN &&
                 cli_steps_due(steps, steps->checked_ms + RECHECK_MS);
    if (stale || steps->fitness == CLI_FITNESS_UNKNOWN) {
        steps->fitness = CLI_FITNESS_CHECKING;
        steps->config.effects->check(steps->config.user);
    }
    return steps->fitness == CLI_FITNESS_KNOWN;
}

void cli_steps_checked(cli_steps *steps, const char *cause, uint64_t now_ms) {
    if (cause && strncmp(cause, steps->unfitness, CLI_CAUSE_MAX) != 0)
        cli_steps_say(steps, NULL, "this host is to have no ranks: %s", cause);
    snprintf(steps->unfitness, sizeof steps->unfitness, "%s", cause ? cause : "");
    steps->fitness = CLI_FITNESS_KNOWN;
    steps->checked_ms = now_ms;
    /* The first report has it, before any rank can be dealt. */
    Topod__V1__WorkerReport *whole = &whole_task(steps)->report;
    if (cause && !steps->joined) {
        whole->state = CLI_WORKERS(UNFIT);
        whole->cause = steps->unfitness;
    } else if (!cause && whole->state == CLI_WORKERS(UNFIT)) {
        whole->state = CLI_WORKERS(UNSPECIFIED);
    }
}

/* ---- Signals ---- */

void cli_steps_shut_down(cli_steps *steps, int signal_number, int64_t unix_ms) {
    if (steps->leaving)
        return;
    const char *name = strsignal(signal_number);
    cli_failure failure = {.exit_code = 128 + signal_number, .unix_ms = unix_ms};
    snprintf(failure.cause, sizeof failure.cause, "topoctl exec got signal %d (%s)", signal_number,
             name);
    TOPO_LIST_FOREACH (link, &steps->tasks)
        cli_task_fail(steps, CLI_TASK_AT(link), &failure);
    steps->leave_signal = signal_number;
    steps->reports_changed = true;
    cli_steps_leave(steps, failure.exit_code, "stopped by signal %d (%s)", signal_number, name);
}

void cli_steps_suspend(cli_steps *steps, uint64_t now_ms) {
    steps->suspended_ms = TOPO_MIN(steps->suspended_ms, now_ms);
    steps->resume_ms = CLI_NEVER;
}

void cli_steps_resume(cli_steps *steps, uint64_t now_ms) {
    bool in_doubt = steps->reply && steps->suspended_ms != CLI_NEVER &&
                    now_ms - steps->suspended_ms >= steps->reply->grace_period_ms;
    steps->resume_ms = in_doubt ? now_ms + RESUME_MS : 0;
    steps->suspended_ms = steps->waiting_since_ms = CLI_NEVER;
}

/* ---- Running ---- */

/* Leaves once every world that the host has a part in has ended. */
static void conclude(cli_steps *steps) {
    const cli_task *failed = NULL;
    TOPO_LIST_FOREACH (link, &steps->tasks) {
        const cli_task *task = CLI_TASK_AT(link);
        if (task->order && !task->concluded)
            return;
        if (task->order && task->order->step == CLI_STEP(FAIL) && !failed)
            failed = task;
    }
    if (!failed) {
        cli_steps_leave(steps, 0, "finished");
        return;
    }
    const Topod__V1__Run *run = failed->order->run;
    bool own = failed->failure_code && !(failed->failure.secondary && run->exit_code);
    uint32_t code = own ? (uint32_t)failed->failure_code : run->exit_code;
    char replica[sizeof "replica 4294967295 of "] = "";
    if (failed->world)
        snprintf(replica, sizeof replica, "replica %u of ", failed->world - 1);
    cli_steps_leave(steps, code > 0 && code < 256 ? (int)code : 1, "%sjob %s failed: %s", replica,
                    steps->config.job, run->cause);
}

/* The grace period has been running since the daemon was lost. However long ago that was, the
 * launcher may stall for as long as its neighbours would wait for it. */
static uint64_t lease_ms(const cli_steps *steps) {
    uint64_t lost_for_ms = steps->now_ms - TOPO_MIN(steps->lost_ms, steps->now_ms);
    uint64_t grace_ms = steps->reply->grace_period_ms;
    return grace_ms - TOPO_MIN(lost_for_ms, grace_ms) + CLI_SILENCE_MS;
}

/* Should the launcher freeze, its workers are stopped when their lease ends. */
static void tend_workers(cli_steps *steps) {
    const cli_steps_effects *effects = steps->config.effects;
    bool resume = cli_steps_due(steps, steps->resume_ms);
    bool renew = steps->reply && cli_steps_are_busy(steps) && steps->reply->grace_period_ms &&
                 cli_steps_due(steps, steps->renewed_ms + RENEW_MS);
    TOPO_LIST_FOREACH (link, &steps->tasks) {
        cli_task *task = CLI_TASK_AT(link);
        if (task->busy && resume)
            effects->resume(steps->config.user, task);
        if (task->busy && renew)
            effects->renew(steps->config.user, task, lease_ms(steps));
    }
    if (resume)
        steps->resume_ms = CLI_NEVER;
    if (renew)
        cli_steps_due(steps, (steps->renewed_ms = steps->now_ms) + RENEW_MS);
}

uint64_t cli_steps_run(cli_steps *steps, uint64_t now_ms) {
    take_time(steps, now_ms);
    steps->due_ms = CLI_NEVER;
    if (!steps->joined && (steps->leaving || !cli_steps_know_fitness(steps)))
        return steps->due_ms;
    TOPO_LIST_FOREACH (link, &steps->tasks) {
        cli_task *task = CLI_TASK_AT(link);
        if (steps->reply && !steps->leaving)
            cli_task_follow(steps, task);
        cli_task_consult(steps, task);
        if (task->world && !task->order && !task->busy) {
            free_task(steps, task);
            steps->reports_changed = true;
        }
    }
    if (steps->reply && !steps->leaving)
        conclude(steps);
    tend_workers(steps);
    if (steps->reports_changed)
        send_reports(steps);
    cli_steps_wait(steps);
    return steps->due_ms;
}
