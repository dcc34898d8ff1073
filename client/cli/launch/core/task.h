/* The parts of the machine in steps.h that its files share. */
#pragma once

#include "client/cli/launch/core/steps.h"

#define CLI_STEP(step) TOPOD__V1__STEP__STEP_##step
#define CLI_RUN(state) TOPOD__V1__RUN_STATE__RUN_STATE_##state
#define CLI_WORKERS(state) TOPOD__V1__WORKER_STATE__WORKER_STATE_##state

/* Asks for a run at `when_ms` at the latest, and says whether that has come. */
static inline bool cli_steps_due(cli_steps *steps, uint64_t when_ms) {
    if (when_ms > steps->now_ms)
        steps->due_ms = TOPO_MIN(steps->due_ms, when_ms);
    return when_ms <= steps->now_ms;
}

static inline bool cli_run_in_progress(const Topod__V1__Run *run) {
    return run->state == CLI_RUN(RUNNING) || run->state == CLI_RUN(RESTARTING);
}

/* Whether its workers have ended, and the daemon has asked for nothing since. */
static inline bool cli_task_has_ended(const cli_task *task) {
    return task->report.state == CLI_WORKERS(SUCCEEDED) ||
           task->report.state == CLI_WORKERS(FAILED);
}

/* steps.c */

/* A line about a task, or about the host for NULL. */
void cli_steps_say(cli_steps *steps, const cli_task *task, const char *format, ...)
    TOPO_PRINTF(3, 4);

/* Whether the host has been checked since it last ran anything. If not, a check is under way. */
bool cli_steps_know_fitness(cli_steps *steps);

/* task.c */

/* Does what its order asks for, unless that is done. */
void cli_task_follow(cli_steps *steps, cli_task *task);

/* Does nothing if its workers have been told already. */
void cli_task_stop(cli_steps *steps, cli_task *task, int signal_number);

/* Reports a failure that is not a worker's own, unless the attempt has ended here. */
void cli_task_fail(cli_steps *steps, cli_task *task, const cli_failure *failure);

/* cutoff.c: asks the task's neighbours, and stops its workers if their answers call for that. */
void cli_task_consult(cli_steps *steps, cli_task *task);

/* waiting.c: says what the launcher is waiting for, and gives up a wait that is too long. */
void cli_steps_wait(cli_steps *steps);

/* Whether it is a spare of a run in progress. */
bool cli_steps_stand_by(const cli_steps *steps);
