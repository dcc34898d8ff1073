/* One seed's story: a launch, a few minutes of faults, calm, perhaps a relaunch, and the end. */
#include <stdio.h>

#include "client/cli/support/alloc.h"
#include "tests/sim/sim.h"
#include "topology/replicas.h"

#define FAULTS_MS (150 * SIM_SECOND)
#define CALM_MS (110 * SIM_SECOND)
#define SILENT_RUN_MS (600 * SIM_SECOND)
#define RELAUNCH_MS (15 * SIM_SECOND)

/* Later seeds play storms. */
#define STORMS 1000000000

typedef struct fault fault;

/* A kind of fault. `begin` returns false if it cannot happen now. `end` may be NULL. */
typedef struct {
    const char *name;
    bool (*begin)(sim *s, fault *self);
    void (*end)(sim *s, fault *self);
    uint64_t longest_s;
} fault_kind;

struct fault {
    const fault_kind *kind;
    sim_daemon *daemon;
    sim_machine *machine;
    sim_contents backup;
};

static uint32_t machine_count(const sim *s) {
    return s->config.hosts + s->config.spares;
}

static bool toss(sim *s) {
    return sim_random(s, 0, 1);
}

/* ---- Faults of the daemon, its store and the way to them ---- */

static bool kill_daemon(sim *s, fault *self) {
    (void)s;
    bool alive = self->daemon->process.alive;
    sim_daemon_kill(self->daemon);
    return alive;
}

static void start_daemon(sim *s, fault *self) {
    (void)s;
    sim_daemon_start(self->daemon);
}

static bool pause_daemon(sim *s, fault *self) {
    (void)s;
    return sim_is_running(&self->daemon->process) && (self->daemon->process.paused = true);
}

static void resume_daemon(sim *s, fault *self) {
    sim_process_resume(s, &self->daemon->process);
}

static bool cut_daemon(sim *s, fault *self) {
    return s->config.shared && !self->daemon->cut && (self->daemon->cut = true);
}

static void mend_daemon(sim *s, fault *self) {
    (void)s;
    self->daemon->cut = false;
}

static bool stop_store(sim *s, fault *self) {
    (void)self;
    return s->config.shared && !s->store.down && (s->store.down = true);
}

static void start_store(sim *s, fault *self) {
    (void)self;
    s->store.down = false;
}

static bool fill_store(sim *s, fault *self) {
    (void)self;
    return !s->store.full && (s->store.full = true);
}

static void free_store(sim *s, fault *self) {
    (void)self;
    s->store.full = false;
}

static bool is_connected(const sim *s) {
    SIM_FOREACH (machine, s->machines) {
        if (machine->link != SIM_CONNECTED)
            return false;
    }
    return true;
}

static bool cut_all(sim *s, fault *self) {
    (void)self;
    if (!is_connected(s))
        return false;
    sim_link link = toss(s) ? SIM_SILENCED : SIM_RESET;
    SIM_FOREACH (machine, s->machines)
        sim_set_link(machine, link);
    return true;
}

static void mend_all(sim *s, fault *self) {
    s->cut_ms = self->kind->begin == cut_all ? s->now_ms : s->cut_ms;
    SIM_FOREACH (machine, s->machines)
        sim_set_link(machine, SIM_CONNECTED);
}

static bool empty_store(sim *s, fault *self) {
    if (!s->store.now.head.newest || !self->backup.head.newest)
        return false;
    sim_store_replace(s, &(sim_contents){0});
    return true;
}

static void restore_backup(sim *s, fault *self) {
    if (!s->store.now.head.newest)
        sim_store_restore(s, &self->backup, false);
}

static bool roll_back(sim *s, fault *self) {
    if (self->backup.head.newest)
        sim_store_replace(s, &self->backup);
    return self->backup.head.newest;
}

/* ---- Faults of hosts, and what operators do ---- */

static bool fail_worker(sim *s, fault *self) {
    (void)s;
    sim_workers *workers = sim_workers_on(self->machine);
    if (!workers || workers->suspended)
        return false;
    sim_workers_fail(workers);
    return true;
}

static bool hang_worker(sim *s, fault *self) {
    sim_workers *workers = sim_workers_on(self->machine);
    const sim_attempt *attempt = workers ? workers->attempt : NULL;
    if (!attempt || attempt->host_count == 1 || attempt->failed_ms ||
        attempt != sim_running(s, attempt->world))
        return false;
    sim_workers_hang(workers);
    return true;
}

static bool kill_host(sim *s, fault *self) {
    bool alive = self->machine->process.alive;
    sim_kill(self->machine, toss(s));
    return alive;
}

static bool drain_host(sim *s, fault *self) {
    (void)s;
    sim_terminate(self->machine);
    return self->machine->process.alive;
}

static void repair_host(sim *s, fault *self) {
    if (sim_random(s, 0, 3))
        sim_launch(self->machine);
}

static bool cut_host(sim *s, fault *self) {
    if (!is_connected(s))
        return false;
    sim_set_link(self->machine, (sim_link)sim_random(s, SIM_SILENCED, SIM_ISOLATED));
    return true;
}

static bool freeze_host(sim *s, fault *self) {
    if (!sim_is_running(&self->machine->process))
        return false;
    if (toss(s))
        sim_suspend(self->machine);
    return self->machine->process.paused = true;
}

static void thaw_host(sim *s, fault *self) {
    (void)s;
    sim_resume(self->machine);
}

static bool sicken_host(sim *s, fault *self) {
    fail_worker(s, self);
    return self->machine->sick = true;
}

static void cure_host(sim *s, fault *self) {
    (void)s;
    self->machine->sick = false;
}

static bool can_change(const sim *s) {
    return s->store.now.head.newest && !s->store.down && !s->store.full;
}

static bool replace_host(sim *s, fault *self) {
    if (!can_change(s) || !sim_replace(s, self->machine))
        return false;
    sim_excuse(s, NULL);
    return true;
}

static bool resize_job(sim *s, fault *self) {
    (void)self;
    if (!can_change(s))
        return false;
    uint32_t dp = s->store.now.head.newest->job->spec->parallelism->data_parallel_size;
    if (!sim_apply(s, dp > 1 && toss(s) ? dp - 1 : dp + 1))
        return false;
    sim_excuse(s, NULL);
    return true;
}

#define OF_THE_SERVICE 8

static const fault_kind kinds[] = {
    {"a daemon is killed", kill_daemon, start_daemon, 70},
    {"a daemon is paused", pause_daemon, resume_daemon, 70},
    {"a daemon loses the store", cut_daemon, mend_daemon, 70},
    {"the store is down", stop_store, start_store, 70},
    {"the store is full", fill_store, free_store, 90},
    {"all hosts are cut off", cut_all, mend_all, 90},
    {"the store is emptied", empty_store, restore_backup, 50},
    {"the store goes back", roll_back},
    [OF_THE_SERVICE] = {"a worker fails", fail_worker},
    {"a worker fails", fail_worker},
    {"a worker hangs", hang_worker},
    {"a host dies", kill_host, repair_host, 90},
    {"a host is drained", drain_host, repair_host, 60},
    {"a host is cut off", cut_host, mend_all, 120},
    {"a launcher is frozen", freeze_host, thaw_host, 120},
    {"a host falls sick", sicken_host, cure_host, 60},
    {"an operator replaces a host", replace_host},
    {"an operator resizes the job", resize_job},
};

static bool is_of_a_host(const fault *self) {
    return self->kind >= &kinds[OF_THE_SERVICE];
}

static void on_fault_end(sim *s, sim_event *event) {
    fault *self = event->target;
    sim_trace(s, "--- over: %s", self->kind->name);
    if (is_of_a_host(self))
        sim_excuse(s, self->machine);
    self->kind->end(s, self);
    s->faults--;
    s->calm_ms = s->now_ms;
}

static void on_fault(sim *s, sim_event *event) {
    fault *self = event->target;
    if (is_of_a_host(self))
        sim_excuse(s, self->machine);
    if (!self->kind->begin(s, self))
        return;
    sim_trace(s, "+++ %s (daemon %td, or %s with link %d)", self->kind->name,
              self->daemon - s->daemons, self->machine->name, self->machine->link);
    s->calm_ms = s->now_ms;
    if (!self->kind->end)
        return;
    s->faults++;
    uint64_t longest_ms = sim_random(s, 0, 3) ? self->kind->longest_s * SIM_SECOND : 3 * SIM_SECOND;
    sim_after(s, sim_random(s, 1, longest_ms), NULL, on_fault_end, self, NULL, 0);
}

static void on_backup(sim *s, sim_event *event) {
    ((fault *)event->target)->backup = s->store.now;
}

static fault *new_fault(sim *s, uint64_t kind) {
    fault *self = CLI_ARENA_NEW(&s->arena, fault, 1);
    self->kind = &kinds[kind];
    self->daemon = &s->daemons[sim_random(s, 0, s->config.daemons - 1)];
    self->machine = &s->machines[sim_random(s, 0, machine_count(s) - 1)];
    return self;
}

static void plan(sim *s, fault *self, uint64_t at_ms) {
    sim_after(s, toss(s) ? 0 : sim_random(s, 0, at_ms - 1), NULL, on_backup, self, NULL, 0);
    sim_after(s, at_ms, NULL, on_fault, self, NULL, 0);
}

static void plan_faults(sim *s) {
    uint64_t last_kind = sim_random(s, 0, 2) ? TOPO_COUNT(kinds) - 1 : OF_THE_SERVICE - 1,
             at_ms = 0;
    for (uint64_t left = sim_random(s, 1, 7); left--;) {
        fault *self = new_fault(s, sim_random(s, 0, last_kind));
        /* Faults that come close together meet the states that last only a moment. */
        at_ms =
            toss(s) ? sim_random(s, 1, FAULTS_MS) : at_ms + sim_random(s, 1, toss(s) ? 100 : 4000);
        plan(s, self, at_ms);
    }
}

/* More faults, of a few kinds, each soon after the last. */
static void plan_storm(sim *s) {
    static const uint64_t gaps_ms[] = {100, 100, 1000, 4000, 15000, 45000};
    uint64_t chosen[6], count = sim_random(s, 2, TOPO_COUNT(chosen));
    uint64_t at_ms = sim_random(s, 1, toss(s) ? 1500 : 60000);
    for (uint64_t i = 0; i < count; i++)
        chosen[i] = sim_random(s, 0, TOPO_COUNT(kinds) - 1);
    for (uint64_t left = sim_random(s, 3, 7); left--;) {
        fault *self = new_fault(s, chosen[sim_random(s, 0, count - 1)]);
        at_ms += sim_random(s, 1, gaps_ms[sim_random(s, 0, TOPO_COUNT(gaps_ms) - 1)]);
        plan(s, self, TOPO_MIN(at_ms, FAULTS_MS));
    }
}

/* ---- The story ---- */

static void on_launch(sim *s, sim_event *event) {
    (void)s;
    sim_launch(event->target);
}

static void launch(sim *s, uint32_t first, uint32_t count) {
    for (uint32_t i = first; i < first + count; i++)
        sim_after(s, sim_random(s, 1, 1500), NULL, on_launch, &s->machines[i], NULL, 0);
}

/* Every launcher is killed, and the job is launched again on the same hosts or on others. */
static void relaunch(sim *s) {
    const topo_job *job = s->store.now.head.newest->job;
    uint32_t count = machine_count(s),
             ranks = job->spec->parallelism->data_parallel_size * s->config.tp;
    if (!s->config.listed)
        count = (ranks + s->config.devices - 1) / s->config.devices;
    uint32_t first = s->config.listed ? 0 : (uint32_t)sim_random(s, 0, machine_count(s));
    if (s->barred || first + count > SIM_MAX_MACHINES ||
        (!s->config.listed && !job->devices.node_count))
        return;
    sim_trace(s, "+++ every launcher is killed");
    size_t known = s->attempts.size / sizeof(sim_attempt *);
    SIM_FOREACH (machine, s->machines) {
        sim_excuse(s, machine);
        sim_kill(machine, false);
    }
    s->calm_ms = s->now_ms;
    sim_run(s, sim_random(s, 700, toss(s) ? 1000 : 50000));
    launch(s, first, count);
    /* A job that has shrunk first waits for more hosts. */
    sim_run(s, 1500 + RELAUNCH_MS + (topo_job_is_shrunk(job) ? 10 * SIM_SECOND : 0));
    uint32_t worlds = s->config.independent ? topo_job_replica_count(job) : 1;
    for (uint32_t i = 0; i < worlds && known; i++) {
        const sim_attempt *attempt = sim_running(s, s->config.independent + i);
        if (!attempt)
            sim_fail(s, "A clean slate: the new launch does not run");
        for (size_t j = 0; j < known; j++) {
            if (strcmp(((sim_attempt **)(void *)s->attempts.data)[j]->run_id, attempt->run_id) == 0)
                sim_fail(s, "A clean slate: the new launch carries an old run on");
        }
    }
}

static sim_config choose_config(sim *s) {
    sim_config config = {0};
    config.hosts = (uint32_t)sim_random(s, 1, 5);
    config.spares = (uint32_t)sim_random(s, 0, 2);
    config.devices = (uint32_t)sim_random(s, 1, 2);
    config.tp = config.hosts * config.devices % 2 == 0 && toss(s) ? 2 : 1;
    config.max_restarts = (uint32_t)sim_random(s, 0, 4);
    config.grace_ms = toss(s) ? 30 * SIM_SECOND : SIM_HOST_TIMEOUT_MS * 4 / 3;
    config.shared = toss(s);
    config.daemons = config.shared ? (uint32_t)sim_random(s, 1, SIM_MAX_DAEMONS) : 1;
    config.listed = toss(s);
    config.checked = !sim_random(s, 0, 3);
    config.coupled = toss(s);
    uint64_t kind = sim_random(s, 0, 4);
    config.independent = kind == 0;
    config.min_dp = kind == 1;
    sim_trace(s,
              "%u hosts of %u and %u spares, tp %u, %u restarts, grace %us, %u daemons%s%s%s%s%s%s",
              config.hosts, config.devices, config.spares, config.tp, config.max_restarts,
              (unsigned)(config.grace_ms / SIM_SECOND), config.daemons,
              config.shared ? ", etcd" : "", config.listed ? ", listed" : "",
              config.checked ? ", checked" : "", config.coupled ? ", coupled" : "",
              config.independent ? ", independent" : "", config.min_dp ? ", elastic" : "");
    return config;
}

static void await_exits(sim *s, uint64_t within_ms, bool of_spares) {
    uint64_t end_ms = s->now_ms + within_ms;
    SIM_FOREACH (machine, s->machines) {
        while (machine->process.alive && (of_spares || !machine->reply || !machine->reply->spare)) {
            if (s->now_ms >= end_ms)
                sim_fail(s, "Progress: %s never ends: %s", machine->name,
                         machine->steps.wait_for ? machine->steps.wait_for : "");
            sim_run(s, 5 * SIM_SECOND);
        }
    }
}

static void play(sim *s, bool storm) {
    sim_config config = choose_config(s);
    sim_init(s, &config, s->random);
    launch(s, 0, machine_count(s));
    if (storm)
        plan_storm(s);
    else
        plan_faults(s);
    sim_run(s, FAULTS_MS + 30 * SIM_SECOND);
    while (s->faults || s->now_ms < s->calm_ms + CALM_MS)
        sim_run(s, 5 * SIM_SECOND);
    if (toss(s))
        relaunch(s);
    s->faults = s->store.full = !sim_random(s, 0, 7);
    sim_trace(s, "+++ the work is done%s", s->store.full ? ", and the store is full" : "");
    sim_finish(s);
    if (s->store.full) {
        await_exits(s, 2 * SIM_WAIT_MS, false);
        sim_trace(s, "--- over: the store is full");
        s->faults = s->store.full = false;
        s->calm_ms = s->now_ms;
    }
    await_exits(s, SILENT_RUN_MS + 2 * SIM_WAIT_MS, true);
}

bool sim_play(sim *s, uint64_t seed, bool verbose) {
    *s = (sim){.random = seed, .now_ms = SIM_START_MS, .verbose = verbose};
    if (!setjmp(s->escape))
        play(s, seed > STORMS);
    s->attempt_count = s->attempts.size / sizeof(sim_attempt *);
    /* A verdict leaves a machine in the middle of a step. */
    if (!*s->verdict)
        sim_fini(s);
    return !*s->verdict;
}
