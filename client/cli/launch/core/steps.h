/* The launcher as a state machine: every decision of `exec`, with no socket, clock or process.
 * Events come in as calls, and effects go out through a table of callbacks. For each world that the
 * host has a part in, it follows the daemon's latest order:
 *
 *   WAIT     stop any workers, pass the host's check, then report READY with a free port
 *   RUN      start the attempt's workers, once; report SUCCEEDED or the first FAILED
 *   FINISH   leave
 *   FAIL     stop any workers, and leave with the failure's code
 *
 * The daemon counts the restarts and chooses the master, so all hosts agree. Losing the daemon is
 * no step: workers carry on, unless other launchers show that they must not (see neighbours.h).
 *
 * Events only take note. Call cli_steps_run after each, and when the time that it returned has
 * come.
 */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "client/cli/launch/core/failure.h"
#include "client/cli/launch/core/neighbours.h"
#include "topod/v1/membership_service.pb-c.h"

/* This host's part in one world: the whole job, or an independent replica. */
typedef struct {
    topo_list link;
    uint32_t world; /* 0, or the replica's number and 1 */
    void *user;     /* the owner's */
    bool busy;      /* some process is alive */

    const Topod__V1__ReplicaOrder *order; /* the daemon's latest; NULL if it gives none */
    Topod__V1__WorkerReport report;       /* the latest; it owns its ticket and progress */
    cli_failure failure;                  /* that the report is of */

    bool has_run;     /* workers were started, in any attempt */
    bool stopping;    /* they have been told to stop */
    bool concluded;   /* it has been told to finish or to fail */
    bool overtaken;   /* other launchers said that the attempt had ended */
    int failure_code; /* of the first worker that failed in the last attempt, or 0 */
    cli_neighbours neighbours;
    uint64_t whole_ms; /* since when the daemon has had every host, or CLI_NEVER */
    bool was_whole;    /* that has lasted a grace period, in this attempt */
} cli_task;

/* No effect may call back into the machine. Arguments last only for the call. */
typedef struct {
    /* Joins, the first time, and sends all of the host's reports. */
    void (*report)(void *user, const Topod__V1__JoinRequest *reports);
    /* Sets the master_port and ports of the task's report, and keeps them free until it starts. */
    bool (*reserve)(void *user, cli_task *task, topo_error *error);
    /* After UNAVAILABLE or DEADLINE_EXCEEDED it is tried again. Any other error fails the
     * attempt and, but for NOT_FOUND, ends the launcher. */
    bool (*start)(void *user, cli_task *task, const char *host, topo_error *error);
    void (*stop)(void *user, cli_task *task, int signal_number);
    /* Lets workers that were suspended go on. */
    void (*resume)(void *user, cli_task *task);
    /* Its workers are to be stopped if this is not called again in time. */
    void (*renew)(void *user, cli_task *task, uint64_t lease_ms);
    /* The task, which is not busy, is about to be freed. */
    void (*release)(void *user, cli_task *task);
    /* Runs the host's check. Answer with cli_steps_checked. NULL if it has none. */
    void (*check)(void *user);
    cli_ask_fn *ask;
    void (*say)(void *user, const char *line);
} cli_steps_effects;

typedef struct {
    const cli_steps_effects *effects;
    void *user;
    const char *job;
    const char *host;       /* as it joins */
    uint64_t wait_ms;       /* for the daemon and the other hosts, before each attempt */
    uint64_t final_wait_ms; /* for a result to be recorded, where no restart can follow */
} cli_steps_config;

typedef struct {
    /* These are for the owner to read. */
    topo_list tasks; /* that of world 0 is first, and always there */
    bool leaving;    /* as soon as no task is busy, with: */
    int exit_code;
    topo_error reason;    /* unless that is 0 */
    const char *waiting;  /* "waiting" or the like; NULL if there is nothing to show */
    const char *wait_for; /* and for what */

    cli_steps_config config;
    uint64_t now_ms, due_ms;
    const Topod__V1__JoinResponse *reply; /* the latest; NULL before the first */
    Topod__V1__ReplicaOrder own;          /* what that says of world 0 */
    int64_t admitted_unix_ms;             /* the daemon's time in the first */
    bool joined, reports_changed, warned, displaced;
    uint64_t lost_ms; /* since when the daemon has been out of reach, or CLI_NEVER; because of: */
    topo_error trouble;
    uint64_t told[4];          /* digests of the first few such causes */
    uint64_t waiting_since_ms; /* CLI_NEVER unless it is in a wait that has a limit */
    uint64_t renewed_ms;
    uint64_t stalled_ms, woke_ms; /* the last time that it did not run for a while; or 0 */
    uint64_t suspended_ms,
        resume_ms;    /* CLI_NEVER unless the workers are suspended, or about to go on */
    int leave_signal; /* if a signal is the reason for leaving */
    cli_endings endings;

    enum {
        CLI_FITNESS_UNKNOWN,
        CLI_FITNESS_CHECKING,
        CLI_FITNESS_KNOWN
    } fitness;
    char unfitness[CLI_CAUSE_MAX + 1]; /* why the last check failed, or "" */
    uint64_t checked_ms;
} cli_steps;

#define CLI_TASK_AT(at) TOPO_CONTAINER_OF(at, cli_task, link)

void cli_steps_init(cli_steps *steps, const cli_steps_config *config, uint64_t now_ms);
void cli_steps_fini(cli_steps *steps);

/* Does what is due. Returns when it next has something to do, or CLI_NEVER. */
uint64_t cli_steps_run(cli_steps *steps, uint64_t now_ms);

/* Whether any task is. */
bool cli_steps_are_busy(const cli_steps *steps);

/* Whether it is leaving, and no task is busy. */
bool cli_steps_are_over(const cli_steps *steps);

/* ---- The daemon ---- */

/* `reply` must last until the next. */
void cli_steps_hear(cli_steps *steps, const Topod__V1__JoinResponse *reply);

/* `trouble` says why it is out of reach, or is NULL once it is back. */
void cli_steps_trouble(cli_steps *steps, const char *trouble, uint64_t now_ms);

/* Stops the workers and then exits. The first reason stands. */
void cli_steps_leave(cli_steps *steps, int exit_code, const char *format, ...) TOPO_PRINTF(3, 4);

/* ---- Workers, and the check ---- */

/* What its workers wait for, if they are watched for hangs. It stands for the rest of the attempt,
 * or until the next call. The daemon alone judges it. */
void cli_steps_progress(cli_steps *steps, cli_task *task, const Topod__V1__Progress *progress);

/* `failure` is NULL if every worker has succeeded. */
void cli_steps_ended(cli_steps *steps, cli_task *task, const cli_failure *failure);

/* No process is left. `exit_code` is that of the first that did not exit with 0. */
void cli_steps_gone(cli_steps *steps, cli_task *task, int exit_code);

/* `cause` is NULL if the check has passed. */
void cli_steps_checked(cli_steps *steps, const char *cause, uint64_t now_ms);

/* ---- Signals ---- */

void cli_steps_shut_down(cli_steps *steps, int signal_number, int64_t unix_ms);

/* The owner has suspended the workers; or has itself been resumed. */
void cli_steps_suspend(cli_steps *steps, uint64_t now_ms);
void cli_steps_resume(cli_steps *steps, uint64_t now_ms);

/* ---- Other launchers ---- */

/* Takes a question that has proved this host's key, and returns the answer. */
cli_note cli_steps_answer(cli_steps *steps, const cli_note *question, uint64_t now_ms);

/* The key that an answer must prove; NULL if it is of no interest. */
const char *cli_steps_key_for(const cli_steps *steps, const cli_note *answer);
void cli_steps_learn(cli_steps *steps, const cli_note *answer);
