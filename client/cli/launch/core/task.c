/* One task's way through its attempts. */
#include "client/cli/launch/core/task.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "client/cli/support/alloc.h"
#include "rpc/copy.h"

#define RETRY_MS 100

static void set_state(cli_steps *steps, cli_task *task, Topod__V1__WorkerState state) {
    Topod__V1__WorkerReport *report = &task->report;
    report->state = state;
    report->cause = "";
    report->exit_code = 0;
    report->n_failed_ranks = 0;
    report->failed_unix_ms = 0;
    report->secondary = report->peer_lost = false;
    if (state != CLI_WORKERS(FAILED)) {
        rpc_copy_free(report->progress);
        report->progress = NULL;
    }
    steps->reports_changed = true;
}

void cli_steps_progress(cli_steps *steps, cli_task *task, const Topod__V1__Progress *progress) {
    if (task->report.state != CLI_WORKERS(RUNNING) || task->stopping)
        return;
    rpc_copy_free(task->report.progress);
    task->report.progress = cli_need(rpc_copy_new(&progress->base));
    steps->reports_changed = true;
}

static int64_t start_of(const Topod__V1__Ticket *ticket) {
    return ticket ? ticket->run->attempt_start_unix_ms : -1;
}

static void set_ticket(cli_steps *steps, cli_task *task, const Topod__V1__Ticket *ticket) {
    ticket = ticket && ticket->run ? ticket : NULL;
    if (start_of(ticket) == start_of(task->report.ticket) &&
        (!ticket || !task->report.ticket || ticket->position == task->report.ticket->position))
        return;
    rpc_copy_free(task->report.ticket);
    task->report.ticket = ticket ? cli_need(rpc_copy_new(&ticket->base)) : NULL;
    steps->reports_changed = true;
}

/* ---- Endings ---- */

void cli_task_stop(cli_steps *steps, cli_task *task, int signal_number) {
    if (task->busy && !task->stopping)
        steps->config.effects->stop(steps->config.user, task, signal_number);
    task->stopping = true;
}

void cli_task_fail(cli_steps *steps, cli_task *task, const cli_failure *failure) {
    if (task->report.state != CLI_WORKERS(RUNNING))
        return;
    set_state(steps, task, CLI_WORKERS(FAILED));
    task->failure = *failure;
    task->report.cause = task->failure.cause;
    task->report.exit_code = (uint32_t)failure->exit_code;
    task->report.failed_unix_ms = failure->unix_ms;
    task->report.secondary = failure->secondary;
}

void cli_steps_ended(cli_steps *steps, cli_task *task, const cli_failure *failure) {
    if (task->report.state != CLI_WORKERS(RUNNING))
        return;
    if (!failure) {
        set_state(steps, task, CLI_WORKERS(SUCCEEDED));
        return;
    }
    if (!failure->secondary)
        cli_steps_say(steps, task, "%s", failure->cause);
    task->failure_code = failure->exit_code;
    cli_task_fail(steps, task, failure);
    task->report.failed_ranks = &task->failure.rank;
    task->report.n_failed_ranks = failure->rank != CLI_NO_RANK;
    cli_task_stop(steps, task, SIGTERM);
}

void cli_steps_gone(cli_steps *steps, cli_task *task, int exit_code) {
    task->busy = false;
    /* The answer to a signal that was passed on is the worker's to give. */
    if (steps->leave_signal && exit_code)
        steps->exit_code = exit_code;
    if (steps->fitness == CLI_FITNESS_KNOWN)
        steps->fitness = CLI_FITNESS_UNKNOWN;
}

/* ---- Orders ---- */

static void start(cli_steps *steps, cli_task *task) {
    const Topod__V1__ReplicaOrder *order = task->order;
    topo_error error;
    task->busy = steps->config.effects->start(steps->config.user, task, steps->reply->host, &error);
    if (!task->busy && (error.code == TOPO_UNAVAILABLE || error.code == TOPO_DEADLINE_EXCEEDED)) {
        cli_steps_due(steps, steps->now_ms + RETRY_MS);
        return;
    }
    task->has_run = true;
    task->stopping = task->overtaken = task->was_whole = false;
    task->failure_code = 0;
    task->whole_ms = CLI_NEVER;
    steps->renewed_ms = 0;
    steps->displaced = false;
    set_state(steps, task, CLI_WORKERS(RUNNING));
    set_ticket(steps, task, order->ticket);
    cli_neighbours_fini(&task->neighbours);
    cli_neighbours_update(&task->neighbours, order->peers, order->n_peers, false);
    cli_endings_start(&steps->endings, task->world, order->run->attempt_start_unix_ms);
    if (task->busy)
        return;
    cli_failure failure = {.exit_code = 1, .rank = CLI_NO_RANK};
    memcpy(failure.cause, error.message,
           topo_utf8_trim(error.message, strnlen(error.message, CLI_CAUSE_MAX)));
    cli_task_fail(steps, task, &failure);
    /* That is a revision which the store has lost. The next attempt has another. */
    if (error.code != TOPO_NOT_FOUND)
        cli_steps_leave(steps, 1, "%s", error.message);
}

static void get_ready(cli_steps *steps, cli_task *task) {
    const Topod__V1__ReplicaOrder *order = task->order;
    Topod__V1__WorkerReport *report = &task->report;
    bool waiting = report->state == CLI_WORKERS(READY) || report->state == CLI_WORKERS(UNFIT);
    /* Once it has answered for a restart it is one of the run's hosts. A daemon that has yet to
     * hear of that may take the run for deserted, and ask about the next. */
    if (waiting && order->n_ranks && order->run->state == CLI_RUN(RESTARTING) &&
        report->attempt == order->run->attempt && order->attempt > report->attempt)
        return;
    /* A spare is checked anew for each attempt that it might join. */
    if (waiting && report->attempt && report->attempt != order->attempt) {
        report->attempt = order->attempt;
        set_state(steps, task, CLI_WORKERS(UNSPECIFIED));
        if (steps->fitness == CLI_FITNESS_KNOWN)
            steps->fitness = CLI_FITNESS_UNKNOWN;
    }
    /* The ticket of an attempt that it ran is good for as long as that run goes on. */
    if (order->ticket || !report->ticket || !report->ticket->position ||
        !cli_run_in_progress(order->run))
        set_ticket(steps, task, order->ticket);
    if (report->state == CLI_WORKERS(READY) || !cli_steps_know_fitness(steps))
        return;
    if (*steps->unfitness && report->state == CLI_WORKERS(UNFIT) && report->attempt)
        return;
    topo_error error;
    report->attempt = order->attempt;
    set_state(steps, task, *steps->unfitness ? CLI_WORKERS(UNFIT) : CLI_WORKERS(READY));
    report->cause = steps->unfitness;
    if (!*steps->unfitness && !steps->config.effects->reserve(steps->config.user, task, &error)) {
        report->state = CLI_WORKERS(UNSPECIFIED);
        cli_steps_leave(steps, 1, "%s", error.message);
    }
}

static void give_way(cli_steps *steps, cli_task *task, const char *why) {
    if (task->busy && !task->stopping && task->report.state == CLI_WORKERS(RUNNING))
        cli_steps_say(steps, task, "stopping the workers: %s", why);
    cli_task_stop(steps, task, SIGTERM);
}

/* The workers of one job's shape must be gone before those of another start on the same devices. */
static bool has_leftovers(const cli_steps *steps) {
    TOPO_LIST_FOREACH (link, &steps->tasks) {
        if (CLI_TASK_AT(link)->busy && !CLI_TASK_AT(link)->order)
            return true;
    }
    return false;
}

void cli_task_follow(cli_steps *steps, cli_task *task) {
    const Topod__V1__ReplicaOrder *order = task->order;
    const Topod__V1__WorkerReport *report = &task->report;
    if (!order) {
        give_way(steps, task, "they no longer have ranks on this host");
        return;
    }
    /* The daemon's store has gone back in time. It will catch up from the ticket. */
    if (report->ticket && report->ticket->position &&
        order->run->attempt_start_unix_ms < start_of(report->ticket))
        return;
    bool concluded = order->step == CLI_STEP(FINISH) || order->step == CLI_STEP(FAIL);
    if (order->step == CLI_STEP(FAIL) && !task->concluded && steps->reply->n_replicas > 1)
        cli_steps_say(steps, task, "it has failed: %s", order->run->cause);
    task->concluded = concluded;
    if (concluded) {
        cli_task_stop(steps, task, SIGTERM);
    } else if (order->step == CLI_STEP(WAIT) && task->busy) {
        give_way(steps, task, *order->run->cause ? order->run->cause : "the attempt has ended");
    } else if (order->step == CLI_STEP(WAIT) && !has_leftovers(steps)) {
        get_ready(steps, task);
    } else if (order->step == CLI_STEP(RUN) && report->state == CLI_WORKERS(READY) &&
               report->attempt == order->attempt && order->n_ranks) {
        start(steps, task);
    } else if (order->step == CLI_STEP(RUN) && task->stopping && !task->busy) {
        cli_task_fail(
            steps, task,
            &(cli_failure){.exit_code = 1,
                           .secondary = true,
                           .cause = "its workers were told to stop, and the store has lost why"});
    }
}
