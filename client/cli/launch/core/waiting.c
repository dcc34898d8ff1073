/* What a launcher with no workers is waiting for, and for how long. */
#include "client/cli/launch/core/task.h"

/* How the tasks stand, taken together. */
typedef struct {
    bool ended;    /* each has had workers that ended, and waits to hear what follows */
    bool recorded; /* the store has it that they all succeeded */
    bool succeeded, overtaken;
    bool may_restart; /* some run could */
    int failure_code;
} summary;

static summary summarize(const cli_steps *steps) {
    summary all = {.ended = steps->reply != NULL, .recorded = true, .succeeded = true};
    TOPO_LIST_FOREACH (link, &steps->tasks) {
        const cli_task *task = CLI_TASK_AT(link);
        if (!task->order)
            continue;
        const Topod__V1__Run *run = task->order->run;
        all.ended &= cli_task_has_ended(task) || task->concluded;
        all.recorded &= task->order->recorded || task->concluded;
        all.succeeded &= task->report.state == CLI_WORKERS(SUCCEEDED);
        all.overtaken |= task->overtaken && cli_task_has_ended(task);
        all.may_restart |= run->restart_count < run->max_restarts;
        all.failure_code = all.failure_code ? all.failure_code : task->failure_code;
    }
    return all;
}

bool cli_steps_stand_by(const cli_steps *steps) {
    return steps->reply && steps->reply->spare && cli_run_in_progress(steps->own.run) &&
           steps->own.attempt == steps->own.run->attempt;
}

/* Says what the wait is for, and returns how long it may last. */
static uint64_t describe(cli_steps *steps, const summary *all) {
    const Topod__V1__JoinResponse *reply = steps->reply;
    const cli_steps_config *config = &steps->config;
    steps->waiting = reply && reply->spare ? "standing by as a spare" : "waiting";
    if (steps->lost_ms != CLI_NEVER || (reply && *reply->store_trouble && all->ended)) {
        steps->wait_for =
            steps->lost_ms != CLI_NEVER ? steps->trouble.message : reply->store_trouble;
        return all->ended && !all->may_restart && !all->overtaken ? config->final_wait_ms
                                                                  : config->wait_ms;
    }
    /* An answer that is about to come needs no line. */
    if (!reply || all->ended) {
        steps->waiting = NULL;
        steps->wait_for = "the daemon has not answered";
        return reply && all->recorded ? CLI_NEVER : config->wait_ms;
    }
    steps->wait_for = reply->readiness ? reply->readiness->summary : "";
    if (!reply->spare && reply->readiness && reply->readiness->ready)
        steps->wait_for = "the hosts are here, and the attempt has yet to start";
    return cli_steps_stand_by(steps) && !*reply->store_trouble ? CLI_NEVER : config->wait_ms;
}

/* Where the run goes on without this host, its outcome is for the other hosts to give. */
static void give_up(cli_steps *steps, const summary *all, uint64_t limit_ms) {
    const char *what = steps->wait_for;
    if (all->ended && all->succeeded)
        cli_steps_say(steps, NULL, "the workers succeeded, but the store could not record it: %s",
                      what);
    else if (all->overtaken || cli_steps_stand_by(steps))
        cli_steps_say(steps, NULL, "leaving the run to the other hosts after %gs: %s",
                      (double)limit_ms / 1e3, what);
    else if (all->ended)
        cli_steps_leave(steps, all->failure_code ? all->failure_code : 1,
                        "the workers failed, and the store could not record it within %gs: %s",
                        (double)limit_ms / 1e3, what);
    else
        cli_steps_leave(steps, all->failure_code ? all->failure_code : 1,
                        "gave up on job %s after %gs: %s", steps->config.job,
                        (double)limit_ms / 1e3, what);
    cli_steps_leave(steps, 0, "finished");
}

void cli_steps_wait(cli_steps *steps) {
    summary all = summarize(steps);
    bool idle = steps->joined && !steps->leaving && !cli_steps_are_busy(steps);
    uint64_t limit_ms = idle ? describe(steps, &all) : CLI_NEVER;
    if (!idle)
        steps->waiting = NULL;
    steps->waiting_since_ms =
        limit_ms == CLI_NEVER ? CLI_NEVER : TOPO_MIN(steps->waiting_since_ms, steps->now_ms);
    if (limit_ms == CLI_NEVER || !cli_steps_due(steps, steps->waiting_since_ms + limit_ms))
        return;
    give_up(steps, &all, limit_ms);
    steps->waiting = NULL;
}
