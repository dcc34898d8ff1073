/* A machine: the real launcher steps, with models of its workers, its keeper and its check. */
#include <signal.h>
#include <stdio.h>

#include "client/cli/support/alloc.h"
#include "rpc/copy.h"
#include "tests/sim/sim.h"

static sim_machine *machine_named(sim *s, const char *name) {
    SIM_FOREACH (machine, s->machines) {
        if (strcmp(machine->name, name) == 0)
            return machine;
    }
    sim_fail(s, "there is no machine %s", name);
}

/* ---- Workers ---- */

typedef struct {
    cli_task *task;
    enum {
        SUCCEEDED,
        FAILED,
        STALLED,
        GONE
    } what;
    cli_failure failure;
    Topod__V1__Stall stall;
} news;

static void on_news(sim *s, sim_event *event) {
    (void)s;
    sim_machine *machine = event->target;
    const news *got = (const news *)event->bytes;
    Topod__V1__Stall *stalls[] = {(Topod__V1__Stall *)&got->stall};
    Topod__V1__Progress progress = TOPOD__V1__PROGRESS__INIT;
    progress.timeout_ms = SIM_HANG_TIMEOUT_MS;
    progress.stalls = stalls;
    progress.n_stalls = 1;
    if (got->what == STALLED)
        cli_steps_progress(&machine->steps, got->task, &progress);
    else if (got->what == GONE)
        cli_steps_gone(&machine->steps, got->task, 0);
    else
        cli_steps_ended(&machine->steps, got->task, got->what == FAILED ? &got->failure : NULL);
    sim_machine_run(machine);
}

static void tell_launcher(const sim_workers *workers, const news *what) {
    sim_after(workers->machine->s, 1, &workers->machine->process, on_news, workers->machine, what,
              sizeof *what);
}

static void later(sim_workers *workers, uint64_t delay_ms, void (*fire)(sim *, sim_event *)) {
    sim_after(workers->machine->s, delay_ms, NULL, fire, workers, NULL, 0)->number = workers->life;
}

/* The workers that an event is for, or NULL if they are gone. Those that are suspended wait. */
static sim_workers *workers_of(const sim_event *event) {
    sim_workers *workers = event->target;
    if (!workers->machine || workers->life != event->number)
        return NULL;
    if (workers->suspended)
        later(workers, SIM_SECOND, event->fire);
    return workers->suspended ? NULL : workers;
}

static void on_peers_gone(sim *s, sim_event *event);

static void remove_workers(sim_workers *workers, bool finished) {
    sim *s = workers->machine->s;
    workers->machine = NULL;
    SIM_FOREACH (other, s->workers) {
        if (s->config.coupled && !finished && other->machine && other->attempt == workers->attempt)
            later(other, sim_random(s, 1, 3000), on_peers_gone);
    }
}

static void on_gone(sim *s, sim_event *event) {
    (void)s;
    sim_workers *workers = workers_of(event);
    if (!workers)
        return;
    tell_launcher(workers, &(news){workers->task, GONE});
    remove_workers(workers, false);
}

static void end_workers(sim_workers *workers) {
    sim *s = workers->machine->s;
    if (!workers->ending)
        later(workers, sim_random(s, 2, sim_random(s, 0, 5) ? 200 : SIM_STOP_TIMEOUT_MS), on_gone);
    workers->ending = true;
}

static void fail(sim_workers *workers, const char *cause, bool secondary) {
    news what = {workers->task,
                 FAILED,
                 {.exit_code = 1,
                  (uint32_t)__builtin_ctzll(workers->ranks),
                  (int64_t)workers->machine->s->now_ms,
                  secondary}};
    snprintf(what.failure.cause, sizeof what.failure.cause, "%s", cause);
    if (!workers->ending)
        tell_launcher(workers, &what);
    end_workers(workers);
}

sim_workers *sim_workers_on(const sim_machine *machine) {
    SIM_FOREACH (workers, machine->s->workers) {
        if (workers->machine == machine)
            return workers;
    }
    return NULL;
}

void sim_workers_fail(sim_workers *workers) {
    if (!workers->ending && !workers->attempt->failed_ms)
        workers->attempt->failed_ms = workers->machine->s->now_ms;
    fail(workers, "a worker exited with code 1", false);
}

static void stall_at(const sim_event *event, uint64_t step) {
    const sim_workers *workers = workers_of(event);
    if (!workers || workers->ending)
        return;
    news what = {workers->task, STALLED, .stall = TOPOD__V1__STALL__INIT};
    what.stall.rank = (uint32_t)__builtin_ctzll(workers->ranks) % workers->attempt->rank_count;
    what.stall.still_ms = SIM_HANG_TIMEOUT_MS;
    what.stall.reported_case = TOPOD__V1__STALL__REPORTED_STEP;
    what.stall.step = step;
    tell_launcher(workers, &what);
}

static void on_hung(sim *s, sim_event *event) {
    (void)s;
    stall_at(event, 3);
}

static void on_held_up(sim *s, sim_event *event) {
    (void)s;
    stall_at(event, 4);
}

void sim_workers_hang(sim_workers *workers) {
    sim *s = workers->machine->s;
    if (!workers->attempt->failed_ms)
        workers->attempt->failed_ms = s->now_ms;
    SIM_FOREACH (each, s->workers) {
        if (each->machine && each->attempt == workers->attempt)
            later(each, SIM_HANG_TIMEOUT_MS + sim_random(s, 0, 500),
                  each == workers ? on_hung : on_held_up);
    }
}

static void on_peers_gone(sim *s, sim_event *event) {
    (void)s;
    sim_workers *workers = workers_of(event);
    if (workers)
        fail(workers, "a worker lost its peers", true);
}

static void on_finished(sim *s, sim_event *event) {
    (void)s;
    sim_workers *workers = workers_of(event);
    if (!workers || workers->ending)
        return;
    tell_launcher(workers, &(news){workers->task, SUCCEEDED});
    tell_launcher(workers, &(news){workers->task, GONE});
    remove_workers(workers, true);
}

void sim_finish(sim *s) {
    s->finishing = true;
    SIM_FOREACH (workers, s->workers) {
        if (workers->machine)
            later(workers, sim_random(s, 1, 3000), on_finished);
    }
}

/* The keeper's part. A renewal may shorten the lease, but not below CLI_SILENCE_MS. */
static void on_lease_end(sim *s, sim_event *event) {
    sim_workers *workers = workers_of(event);
    if (workers && s->now_ms < workers->lease_end_ms)
        later(workers, TOPO_MIN(workers->lease_end_ms - s->now_ms, CLI_SILENCE_MS), on_lease_end);
    else if (workers)
        fail(workers, "its launcher froze", false);
}

/* ---- Effects ---- */

static void report(void *user, const Topod__V1__JoinRequest *reports) {
    sim_machine *machine = user;
    rpc_copy_free(machine->reports);
    machine->reports = cli_need(rpc_copy_new(&reports->base));
    if (!machine->joining)
        sim_connect(machine);
    machine->joining = true;
    sim_send_reports(machine);
}

static bool reserve(void *user, cli_task *task, topo_error *error) {
    (void)user;
    (void)error;
    task->report.master_port = 29500;
    return true;
}

static bool start(void *user, cli_task *task, const char *host, topo_error *error) {
    (void)host;
    sim_machine *machine = user;
    sim *s = machine->s;
    if (!machine->stream)
        return topo_fail(error, TOPO_UNAVAILABLE, "the daemon is out of reach");
    uint64_t ranks = 0;
    for (size_t i = 0; i < task->order->n_ranks; i++)
        ranks |= 1ull << task->order->ranks[i];
    sim_workers *workers = s->workers;
    while (workers->machine)
        workers++;
    *workers = (sim_workers){
        machine, workers->life + 1, task, sim_rules_start(machine, task, ranks), ranks, s->now_ms};
    task->user = workers;
    if (s->finishing)
        later(workers, sim_random(s, 1, 3000), on_finished);
    return true;
}

/* NULL if they have ended, and the launcher has yet to hear of it. */
static sim_workers *live_workers(const sim_machine *machine, const cli_task *task) {
    sim_workers *workers = task->user;
    return workers->machine == machine && workers->task == task ? workers : NULL;
}

static void stop(void *user, cli_task *task, int signal_number) {
    (void)signal_number;
    sim_workers *workers = live_workers(user, task);
    if (workers && !workers->ending)
        sim_rules_stop(workers);
    if (workers)
        end_workers(workers);
}

static void resume(void *user, cli_task *task) {
    sim_workers *workers = live_workers(user, task);
    if (!workers || !workers->suspended)
        return;
    workers->suspended = false;
    workers->lease_end_ms = workers->machine->s->now_ms + workers->machine->s->config.grace_ms;
}

static void renew(void *user, cli_task *task, uint64_t lease_ms) {
    sim_workers *workers = live_workers(user, task);
    if (workers && !workers->lease_end_ms)
        later(workers, SIM_SECOND, on_lease_end);
    if (workers)
        workers->lease_end_ms = workers->machine->s->now_ms + lease_ms;
}

static void release(void *user, cli_task *task) {
    (void)user;
    (void)task;
}

static void on_checked(sim *s, sim_event *event) {
    sim_machine *machine = event->target;
    cli_steps_checked(&machine->steps, machine->sick ? "a GPU has fallen off the bus" : NULL,
                      s->now_ms);
    sim_machine_run(machine);
}

static void check(void *user) {
    sim_machine *machine = user;
    sim_after(machine->s, sim_random(machine->s, 10, 500), &machine->process, on_checked, machine,
              NULL, 0);
}

static void on_timer(sim *s, sim_event *event);

/* A datagram takes no time, and one in twenty is lost. */
static void ask(void *user, const Topod__V1__Peer *peer, const cli_note *question) {
    sim_machine *machine = user, *other = machine_named(machine->s, peer->host);
    sim *s = machine->s;
    if (!sim_is_running(&other->process) || strcmp(peer->key, other->host.peer_key) != 0 ||
        machine->link == SIM_ISOLATED || other->link == SIM_ISOLATED || !sim_random(s, 0, 19))
        return;
    cli_note answer = cli_steps_answer(&other->steps, question, s->now_ms);
    topo_buf_append(&machine->answers, &answer, sizeof answer);
    if (question->over)
        sim_wake(s, &other->process, s->now_ms, on_timer, other);
}

static void say(void *user, const char *line) {
    sim_machine *machine = user;
    sim_trace(machine->s, "%s: %s", machine->name, line);
    snprintf(machine->last_words, sizeof machine->last_words, "%.255s", line);
}

/* ---- The launcher ---- */

static void on_timer(sim *s, sim_event *event) {
    (void)s;
    sim_machine *machine = event->target;
    sim_machine_run(machine);
}

void sim_machine_run(sim_machine *machine) {
    sim *s = machine->s;
    if (!machine->process.alive)
        return;
    uint64_t due_ms = cli_steps_run(&machine->steps, s->now_ms);
    const cli_note *answers = (const void *)machine->answers.data;
    for (size_t i = 0; i < machine->answers.size / sizeof *answers; i++) {
        cli_steps_learn(&machine->steps, &answers[i]);
        due_ms = answers[i].over ? 0 : due_ms;
    }
    topo_buf_truncate(&machine->answers, 0);
    if (!cli_steps_are_over(&machine->steps)) {
        sim_wake(s, &machine->process, due_ms, on_timer, machine);
        return;
    }
    machine->exit_code = machine->steps.exit_code;
    if (machine->exit_code)
        say(machine, machine->steps.reason.message);
    sim_trace(s, "%s: exits with %d", machine->name, machine->exit_code);
    sim_rules_exit(machine);
    sim_kill(machine, false);
}

void sim_launch(sim_machine *machine) {
    static const cli_steps_effects plain = {report, reserve, start, stop, resume,
                                            renew,  release, NULL,  ask,  say};
    static const cli_steps_effects checked = {report, reserve, start, stop, resume,
                                              renew,  release, check, ask,  say};
    sim *s = machine->s;
    if (machine->process.alive)
        return;
    sim_trace(s, "%s: is launched", machine->name);
    sim_process_start(&machine->process);
    snprintf(machine->process_id, sizeof machine->process_id, "%s.%u", machine->name,
             machine->process.life);
    topod__v1__host__init(&machine->host);
    machine->host.name = machine->name;
    machine->host.process_id = machine->host.peer_key = machine->process_id;
    machine->host.devices = s->config.devices;
    machine->host.max_restarts = s->config.max_restarts;
    machine->host.peer_port = 1;
    machine->host.heartbeats = true;
    machine->joining = false;
    machine->started_ms = machine->calm_ms = s->now_ms;
    cli_steps_config config = {s->config.checked ? &checked : &plain,
                               machine,
                               "job",
                               machine->name,
                               SIM_WAIT_MS,
                               SIM_WAIT_MS / 2};
    cli_steps_init(&machine->steps, &config, s->now_ms);
    sim_machine_run(machine);
}

void sim_kill(sim_machine *machine, bool power_cut) {
    if (!machine->process.alive)
        return;
    SIM_FOREACH (workers, machine->s->workers) {
        if (workers->machine != machine)
            continue;
        if (!workers->attempt->failed_ms)
            workers->attempt->failed_ms = machine->s->now_ms;
        remove_workers(workers, false);
    }
    sim_hang_up(machine, !power_cut);
    sim_process_kill(&machine->process);
    cli_steps_fini(&machine->steps);
    rpc_copy_free(machine->reports);
    rpc_copy_free(machine->reply);
    topo_buf_fini(&machine->answers);
    machine->reports = NULL;
    machine->reply = NULL;
}

/* ---- Signals ---- */

static void on_signal(sim *s, sim_event *event) {
    sim_machine *machine = event->target;
    if (event->number == SIGCONT)
        cli_steps_resume(&machine->steps, s->now_ms);
    else
        cli_steps_shut_down(&machine->steps, SIGTERM, (int64_t)s->now_ms);
    sim_machine_run(machine);
}

void sim_terminate(sim_machine *machine) {
    if (machine->process.alive)
        sim_after(machine->s, 0, &machine->process, on_signal, machine, NULL, 0)->number = SIGTERM;
}

void sim_suspend(sim_machine *machine) {
    if (!sim_is_running(&machine->process))
        return;
    SIM_FOREACH (workers, machine->s->workers)
        workers->suspended |= workers->machine == machine;
    cli_steps_suspend(&machine->steps, machine->s->now_ms);
    machine->process.paused = true;
}

void sim_resume(sim_machine *machine) {
    if (!machine->process.paused)
        return;
    sim_after(machine->s, 0, &machine->process, on_signal, machine, NULL, 0)->number = SIGCONT;
    sim_process_resume(machine->s, &machine->process);
}
