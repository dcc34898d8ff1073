/* A cluster in one process, on a virtual clock: the real membership core in each daemon, the real
 * launcher steps on each machine, and models of all that lies between.
 *
 *   store.c    the store, its leases and its feed      machine.c   launchers, workers and keepers
 *   daemon.c   daemons                                 network.c   Join streams and heartbeats
 *   rules.c    the five rules, checked after each event
 *
 * One seed decides every delay, so the seed replays a failure.
 */
#pragma once

#include <setjmp.h>

#include "client/cli/launch/core/steps.h"
#include "server/membership/core/members.h"

#define SIM_MAX_DAEMONS 3
#define SIM_MAX_MACHINES 16
#define SIM_MAX_WORKERS 32 /* sets of them, each on one machine in one attempt */

#define SIM_SECOND 1000ull
#define SIM_START_MS (1000 * SIM_SECOND)
#define SIM_HOST_TIMEOUT_MS 15000
#define SIM_LEASE_MS 10000
#define SIM_STOP_TIMEOUT_MS 4000
#define SIM_WAIT_MS 180000
#define SIM_HANG_TIMEOUT_MS 20000

typedef struct sim sim;
typedef struct sim_event sim_event;
typedef struct sim_stream sim_stream;

/* A process. Its events wait while it is paused, and are dropped once it has died. */
typedef struct {
    uint32_t life; /* counts its starts and deaths */
    bool alive, paused;
    topo_list backlog;
    uint64_t planned_ms; /* of its timer */
} sim_process;

struct sim_event {
    topo_list link;
    uint64_t at_ms, order;
    void (*fire)(sim *s, sim_event *event);
    sim_process *process; /* or NULL */
    uint64_t timer_ms;    /* if it is the timer of that: when it was planned for */
    uint32_t life;
    void *target;
    uint64_t number;
    size_t size;
    _Alignas(max_align_t) char bytes[];
};

/* ---- The store ---- */

typedef struct {
    uint64_t number;
    const char *comment;
    topo_job *job;
    uint64_t made_ms;
} sim_revision;

typedef struct {
    uint64_t version; /* 0 if the store has never had the job */
    uint64_t last_revision, oldest_revision;
    const sim_revision *newest; /* NULL if it is deleted */
} sim_head;

typedef struct {
    char key[48];
    const void *value;
    size_t size;
    uint64_t version;
    uint64_t lease; /* 0 if it is durable */
} sim_entry;

typedef struct {
    sim_head head;
    size_t count;
    sim_entry entries[48]; /* last, so that a message need only carry those in use */
} sim_contents;

typedef struct {
    sim_contents now;
    uint64_t version, last_lease;
    bool down, full;
    topo_buf revisions; /* all that there have been */
} sim_store;

/* ---- Daemons and machines ---- */

typedef struct {
    sim *s;
    sim_process process;
    char id[17];
    int64_t skew_ms;
    uint64_t started_ms;
    srv_members *members;
    sim_head head;                       /* as far as it has heard */
    bool cut;                            /* from the store */
    bool loaded;                         /* it has read the store once */
    bool fed;                            /* it is getting the feed */
    uint64_t lease;                      /* 0 if it has none */
    uint64_t renewed_ms;                 /* when that last was */
    uint64_t to_store_ms, from_store_ms; /* when the last message each way arrives */
} sim_daemon;

typedef enum {
    SIM_CONNECTED,
    SIM_SILENCED, /* nothing passes between it and the daemons */
    SIM_RESET,    /* the same, but both ends are told */
    SIM_ISOLATED, /* nothing passes between it and anyone */
} sim_link;

typedef struct {
    sim *s;
    sim_process process;
    char name[8], process_id[24];
    Topod__V1__Host host;
    sim_link link;
    bool sick;                    /* its check fails */
    uint64_t started_ms, calm_ms; /* calm: since when it has had no fault of its own */

    cli_steps steps;
    sim_stream *stream; /* or NULL */
    uint64_t tries;     /* it takes the daemons in turn */
    bool joining;
    Topod__V1__JoinRequest *reports;
    Topod__V1__JoinResponse *reply;
    topo_buf answers; /* of other launchers, for when the machine has returned */

    int exit_code; /* once it has left by itself */
    char last_words[256];
} sim_machine;

/* One start of a world's workers, as the rules see it. */
typedef struct {
    char run_id[24];
    uint32_t world, host_count, rank_count, started;
    uint64_t number, revision, started_ms;
    int64_t start_unix_ms;
    uint64_t ranks;
    bool disturbed; /* a host of it has had a fault, or an operator has had a reason to end it */
    uint64_t failed_ms; /* when a fault first killed or hung a worker of it; 0 if none has */
} sim_attempt;

typedef struct {
    sim_machine *machine; /* NULL in a free one */
    uint32_t life;
    cli_task *task;
    sim_attempt *attempt;
    uint64_t ranks, started_ms, lease_end_ms;
    bool ending, suspended;
} sim_workers;

typedef struct {
    uint32_t hosts, spares, devices, tp, min_dp, max_restarts, daemons;
    uint64_t grace_ms;
    bool listed, independent, shared, checked;
    bool coupled; /* when one worker dies, the others of its attempt soon fail too */
} sim_config;

struct sim {
    sim_config config;
    uint64_t random, now_ms, event_count;
    bool verbose;
    topo_arena arena;
    topo_buf queue; /* a heap of events */
    sim_store store;
    sim_daemon daemons[SIM_MAX_DAEMONS];
    sim_machine machines[SIM_MAX_MACHINES];
    sim_workers workers[SIM_MAX_WORKERS];
    topo_buf attempts; /* pointers, oldest first */

    /* For the rules. */
    uint32_t faults;            /* that are in effect */
    uint64_t calm_ms;           /* since when there has been none */
    uint64_t host_fault_ms;     /* when one of any host last began or ended */
    uint64_t cut_ms, forgot_ms; /* when all hosts were last cut off, and the store went back */
    uint64_t overridden_ms;     /* when an operator last changed the job */
    uint64_t barred;            /* the machines that an operator has replaced */
    bool finishing;             /* workers succeed soon after they start */
    uint64_t attempt_count;
    jmp_buf escape;
    char verdict[512];
};

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator
#define SIM_FOREACH(item, array)                                                                   \
    for (__typeof__(&(array)[0]) item = (array); item < (array) + TOPO_COUNT(array); item++)
// NOLINTEND(bugprone-macro-parentheses)

/* sim.c */

/* Starts the daemons and applies the job, but starts no launcher. */
void sim_init(sim *s, const sim_config *config, uint64_t seed);
void sim_fini(sim *s);
uint64_t sim_random(sim *s, uint64_t least, uint64_t most);
void sim_trace(sim *s, const char *format, ...) TOPO_PRINTF(2, 3);

/* Ends the simulation, through `escape`, with a verdict. */
_Noreturn void sim_fail(sim *s, const char *format, ...) TOPO_PRINTF(2, 3);

/* An event with a copy of `size` bytes. `process` may be NULL. */
sim_event *sim_after(sim *s, uint64_t delay_ms, sim_process *process,
                     void (*fire)(sim *s, sim_event *event), void *target, const void *bytes,
                     size_t size);

/* Sets the process's one timer, unless that is due sooner. */
void sim_wake(sim *s, sim_process *process, uint64_t at_ms, void (*fire)(sim *, sim_event *),
              void *target);
void sim_run(sim *s, uint64_t for_ms);

void sim_process_start(sim_process *process);
void sim_process_kill(sim_process *process);
void sim_process_resume(sim *s, sim_process *process);

static inline bool sim_is_running(const sim_process *process) {
    return process->alive && !process->paused;
}

/* store.c */

/* A commit or barrier of a daemon. `answer` is called after the feed has shown it. */
typedef void sim_answer_fn(sim_daemon *daemon, const topo_error *error);
void sim_store_write(sim_daemon *daemon, const srv_record *records, size_t count, bool durable,
                     sim_answer_fn *answer);
void sim_store_assign(sim_daemon *daemon, const srv_assignment *assignment, const char *comment,
                      sim_answer_fn *answer);

/* Keeps up a daemon's lease and feed, or finds that it cannot. */
void sim_store_tend(sim_daemon *daemon);
void sim_store_end_lease(sim *s, sim_daemon *daemon);

/* What an operator does. Applying fails if the spec lists too few hosts. */
bool sim_apply(sim *s, uint32_t dp);
void sim_delete(sim *s);
void sim_store_restore(sim *s, const sim_contents *contents, bool with_runs);

/* Puts an older or empty store in place. The daemons are stopped for it, as the manual says. */
void sim_store_replace(sim *s, const sim_contents *contents);

/* daemon.c */
void sim_daemon_start(sim_daemon *daemon);
void sim_daemon_kill(sim_daemon *daemon);
srv_time sim_daemon_begin(sim_daemon *daemon);
void sim_daemon_end(sim_daemon *daemon);

/* The first that is running and has the job, or NULL. */
sim_daemon *sim_daemon_any(sim *s);

/* An operator's replacement by a spare. Returns false if it is refused. */
bool sim_replace(sim *s, sim_machine *old);

/* network.c */
void sim_connect(sim_machine *machine);
void sim_send_reports(sim_machine *machine);

/* The launcher's end of the stream closes, which the daemon hears of if `told`. */
void sim_hang_up(sim_machine *machine, bool told);
void sim_set_link(sim_machine *machine, sim_link link);
bool sim_stream_send(void *arg, const Topod__V1__JoinResponse *reply);
void sim_stream_end(void *arg, const topo_error *error, bool refused);
uint64_t sim_stream_heard_ms(void *arg);

/* machine.c */
void sim_launch(sim_machine *machine);
void sim_kill(sim_machine *machine, bool power_cut);
void sim_machine_run(sim_machine *machine);
void sim_terminate(sim_machine *machine);
void sim_suspend(sim_machine *machine);
void sim_resume(sim_machine *machine);

/* Its first set, or NULL. */
sim_workers *sim_workers_on(const sim_machine *machine);
void sim_workers_fail(sim_workers *workers);

/* Its first rank stops at a step, and the attempt's other hosts wait at the next. */
void sim_workers_hang(sim_workers *workers);

/* From now on all workers succeed. */
void sim_finish(sim *s);

/* rules.c */
sim_attempt *sim_rules_start(sim_machine *machine, const cli_task *task, uint64_t ranks);
void sim_rules_stop(sim_workers *workers);
void sim_rules_exit(sim_machine *machine);
void sim_rules_check(sim *s);

/* A fault of this machine, or an operator's change for NULL, may end the attempts that it has. */
void sim_excuse(sim *s, sim_machine *machine);

/* The attempt that has all its workers running in a world, or NULL. */
const sim_attempt *sim_running(const sim *s, uint32_t world);

/* scenario.c: random faults, and then calm. Returns false with a verdict. */
bool sim_play(sim *s, uint64_t seed, bool verbose);
