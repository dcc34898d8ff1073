/* The five rules of docs/reliability.md, with their bounds. A clean slate is seen at a relaunch, in
 * scenario.c, and here in that nobody is turned away. */
#include <stdio.h>

#include "client/cli/launch/core/task.h"
#include "client/cli/support/alloc.h"
#include "tests/sim/sim.h"

/* One holder: how long a replaced host's workers may run on, besides the time to stop them. */
#define OVERLAP_MS (15 * SIM_SECOND)

/* No silent failure, and Progress: how long it may take once all is calm, besides grace periods. */
#define SETTLE_MS (70 * SIM_SECOND)

static sim_attempt **attempts_of(const sim *s, size_t *count) {
    *count = s->attempts.size / sizeof(sim_attempt *);
    return (void *)s->attempts.data;
}

static uint64_t bit_of(const sim_machine *machine) {
    return 1ull << (machine - machine->s->machines);
}

static bool has_been_calm(const sim *s, uint64_t since_ms) {
    return !s->faults &&
           s->now_ms > TOPO_MAX(since_ms, s->calm_ms) + SETTLE_MS + s->config.grace_ms;
}

const sim_attempt *sim_running(const sim *s, uint32_t world) {
    SIM_FOREACH (workers, s->workers) {
        uint32_t alive = 0;
        if (!workers->machine || workers->attempt->world != world)
            continue;
        SIM_FOREACH (other, s->workers)
            alive += other->machine && !other->ending && other->attempt == workers->attempt;
        if (alive == workers->attempt->host_count)
            return workers->attempt;
    }
    return NULL;
}

/* ---- Do no harm ---- */

void sim_excuse(sim *s, sim_machine *machine) {
    if (machine)
        machine->calm_ms = s->host_fault_ms = s->now_ms;
    else
        s->overridden_ms = s->now_ms;
    SIM_FOREACH (workers, s->workers) {
        if (workers->machine && (!machine || workers->machine == machine))
            workers->attempt->disturbed = true;
    }
}

/* The limits that docs/reliability.md gives for this rule. */
static bool is_past_the_limits(const sim_workers *workers) {
    const sim *s = workers->machine->s;
    const sim_attempt *attempt = workers->attempt;
    const cli_task *task = workers->task;
    /* A host that runs alone, and has lost the daemon, has only other hosts' silence to go by. */
    if (attempt->host_count == 1 && task->report.secondary && !task->overtaken)
        return s->host_fault_ms >= attempt->started_ms;
    /* The store had lost the run and its hosts were out of reach, so another was begun. */
    bool superseded = !task->order || task->overtaken ||
                      strcmp(task->order->run->id, attempt->run_id) != 0 ||
                      strstr(task->order->run->cause, "while this host was away");
    return superseded && TOPO_MIN(s->forgot_ms, s->cut_ms) >= attempt->started_ms;
}

void sim_rules_stop(sim_workers *workers) {
    sim *s = workers->machine->s;
    sim_attempt *attempt = workers->attempt;
    const sim_revision *newest = s->store.now.head.newest;
    /* A job that has shrunk grows back, and replicas that share a host move together. */
    bool moved = newest && newest->number != attempt->revision &&
                 (s->config.min_dp || (s->config.independent && s->config.tp < s->config.devices));
    bool healthy =
        !attempt->disturbed && !attempt->failed_ms && attempt->started == attempt->host_count;
    if (healthy && !moved && !is_past_the_limits(workers))
        sim_fail(s, "Do no harm: %s stops the healthy workers of attempt %u",
                 workers->machine->name, (unsigned)attempt->number);
    attempt->disturbed = true;
}

/* ---- One holder ---- */

static bool has_workers(const sim *s, const sim_attempt *attempt) {
    SIM_FOREACH (workers, s->workers) {
        if (workers->machine && workers->attempt == attempt)
            return true;
    }
    return false;
}

sim_attempt *sim_rules_start(sim_machine *machine, const cli_task *task, uint64_t ranks) {
    sim *s = machine->s;
    const Topod__V1__Run *run = task->order->run;
    size_t count;
    sim_attempt **attempts = attempts_of(s, &count), *attempt = NULL;
    while (count-- && !attempt) {
        if (attempts[count]->start_unix_ms == run->attempt_start_unix_ms &&
            strcmp(attempts[count]->run_id, run->id) == 0)
            attempt = attempts[count];
    }
    /* A store that has gone back may show an attempt as running that has long been over. */
    if (!attempt || (attempt->ranks & ranks && s->forgot_ms > attempt->started_ms &&
                     !has_workers(s, attempt))) {
        attempt = CLI_ARENA_NEW(&s->arena, sim_attempt, 1);
        *attempt = (sim_attempt){.world = task->world,
                                 .host_count = task->order->node_count,
                                 .rank_count = task->order->rank_count,
                                 .number = run->attempt,
                                 .revision = run->revision,
                                 .started_ms = s->now_ms,
                                 .start_unix_ms = run->attempt_start_unix_ms};
        snprintf(attempt->run_id, sizeof attempt->run_id, "%s", run->id);
        topo_buf_append(&s->attempts, &attempt, sizeof(sim_attempt *));
    }
    sim_trace(s, "%s: starts ranks %#llx of world %u, attempt %u of run %.4s", machine->name,
              (unsigned long long)ranks, task->world, (unsigned)run->attempt, run->id);
    if (attempt->ranks & ranks)
        sim_fail(s, "One holder: %s starts a rank that attempt %u has had", machine->name,
                 (unsigned)run->attempt);
    attempt->ranks |= ranks;
    attempt->started++;
    /* The order may have been on its way when a fault came, or an operator. */
    uint64_t disturbed_ms =
        TOPO_MAX(s->overridden_ms, machine->calm_ms > machine->started_ms ? machine->calm_ms : 0);
    attempt->disturbed |= machine->link != SIM_CONNECTED ||
                          disturbed_ms + 5 * SIM_SECOND > attempt->started_ms ||
                          s->barred & bit_of(machine);
    return attempt;
}

/* Whether a launcher has any way to learn that its attempt is over. */
static bool could_know(const sim_workers *workers) {
    const sim *s = workers->machine->s;
    if (workers->machine->process.paused)
        return true;
    const cli_neighbours *neighbours = &workers->task->neighbours;
    bool has_witness = false;
    for (size_t i = 0; i < neighbours->count; i++)
        has_witness |= neighbours->all[i].heard_ms && !neighbours->all[i].finished;
    if (!has_witness)
        return false;
    SIM_FOREACH (other, s->workers) {
        if (other->machine && other->attempt == workers->attempt &&
            other->machine->link == SIM_CONNECTED)
            return true;
    }
    return workers->machine->link == SIM_ISOLATED || workers->attempt->host_count > 1
               ? workers->machine->link == SIM_ISOLATED || workers->attempt->failed_ms
               : true;
}

static void check_holders(sim *s, const sim_workers *old) {
    if (old->ending || old->suspended || !s->faults)
        return;
    SIM_FOREACH (new, s->workers) {
        if (!new->machine || !(new->ranks & old->ranks) ||
            new->attempt->world != old->attempt->world ||
            new->attempt->start_unix_ms <= old->attempt->start_unix_ms)
            continue;
        /* These do not wait for a grace period, or begin it anew. */
        bool hurried = TOPO_MAX(s->overridden_ms, s->forgot_ms) >= old->started_ms ||
                       strcmp(new->attempt->run_id, old->attempt->run_id) != 0;
        uint64_t since_ms = TOPO_MAX(new->started_ms, old->machine->calm_ms);
        if (s->now_ms > since_ms + OVERLAP_MS + (hurried ? s->config.grace_ms : 0) &&
            could_know(old))
            sim_fail(s, "One holder: %s still runs attempt %u, and %s has its ranks in attempt %u",
                     old->machine->name, (unsigned)old->attempt->number, new->machine->name,
                     (unsigned)new->attempt->number);
    }
}

/* ---- No silent failure ---- */

static void check_failure(sim *s, const sim_workers *workers) {
    const sim_attempt *attempt = workers->attempt;
    if (attempt->failed_ms && has_been_calm(s, attempt->failed_ms))
        sim_fail(s, "No silent failure: attempt %u has lost a worker, and %s runs on",
                 (unsigned)attempt->number, workers->machine->name);
    if (attempt->started < attempt->host_count && has_been_calm(s, attempt->started_ms))
        sim_fail(s, "Progress: attempt %u lacks a host, and %s runs on", (unsigned)attempt->number,
                 workers->machine->name);
}

void sim_rules_check(sim *s) {
    SIM_FOREACH (workers, s->workers) {
        if (!workers->machine)
            continue;
        check_holders(s, workers);
        check_failure(s, workers);
    }
}

/* ---- Progress, and a clean slate ---- */

/* Whether the job could have run, for all of the last while, on launchers that are still there. */
static bool has_enough_hosts(const sim *s) {
    const sim_revision *newest = s->store.now.head.newest;
    if (!newest)
        return false;
    const topo_job *job = newest->job;
    uint32_t devices = 0;
    SIM_FOREACH (machine, s->machines) {
        if (machine->process.alive && !(machine->sick && s->config.checked) &&
            !(s->barred & bit_of(machine)) && has_been_calm(s, machine->started_ms))
            devices += s->config.devices;
    }
    return devices >= job->layout.rank_count;
}

/* A listed host that has never come is named, and not replaced. */
static bool awaits_listed_host(const sim_machine *machine) {
    const Topod__V1__JoinResponse *reply = machine->reply;
    bool restarting =
        reply && reply->run->state == SRV_RUN(RESTARTING) && reply->attempt == reply->run->attempt;
    return machine->s->config.listed && !restarting && strstr(machine->last_words, "missing");
}

/* A run whose hosts are silent is not ended for a set of launchers that has its own spares in it.
 */
static bool awaits_silent_run(const sim_machine *machine) {
    bool has_spare = false;
    SIM_FOREACH (other, machine->s->machines)
        has_spare |= other->process.alive && cli_steps_stand_by(&other->steps);
    return has_spare && strstr(machine->last_words, "may only be cut off");
}

void sim_rules_exit(sim_machine *machine) {
    sim *s = machine->s;
    const char *words = machine->last_words;
    if (machine->exit_code && !*words)
        sim_fail(s, "Progress: %s fails, and names no cause", machine->name);
    if (strstr(words, "was replaced by") && !(s->barred & bit_of(machine)))
        sim_fail(s, "A clean slate: no operator has replaced %s, but: %s", machine->name, words);
    if (strstr(words, "was replaced by") && machine->reply && machine->exit_code)
        sim_fail(s, "Do no harm: %s fails, though it was only replaced", machine->name);
    if (strstr(words, "gave up") && has_enough_hosts(s) && !awaits_listed_host(machine) &&
        !awaits_silent_run(machine) && !s->config.independent)
        sim_fail(s, "Progress: there are enough hosts, but %s says: %s", machine->name, words);
    TOPO_LIST_FOREACH (link, &machine->steps.tasks) {
        const cli_task *task = CLI_TASK_AT(link);
        if (!machine->exit_code && task->order && task->order->run->state == SRV_RUN(SUCCEEDED) &&
            task->failure_code && task->report.attempt == task->order->run->attempt &&
            task->report.state == SRV_WORKERS(FAILED))
            sim_fail(s, "No silent failure: %s has failed, and its run has succeeded",
                     machine->name);
    }
}
