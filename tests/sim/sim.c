/* The clock, and the events on it. */
#include "tests/sim/sim.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/cli/support/alloc.h"

/* So many events at one time are a machine that spins. */
#define MAX_EVENTS_AT_ONCE 20000

uint64_t sim_random(sim *s, uint64_t least, uint64_t most) {
    s->random = topo_hash(s->random, "", 1);
    return least + (s->random >> 8) % (most - least + 1);
}

void sim_trace(sim *s, const char *format, ...) {
    if (!s->verbose)
        return;
    va_list args;
    va_start(args, format);
    printf("%8.3f ", (double)(s->now_ms - SIM_START_MS) / 1e3);
    vprintf(format, args);
    putchar('\n');
    va_end(args);
}

void sim_fail(sim *s, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(s->verdict, sizeof s->verdict, format, args);
    va_end(args);
    sim_trace(s, "%s", s->verdict);
    longjmp(s->escape, 1);
}

/* ---- Events ---- */

static bool is_before(const sim_event *a, const sim_event *b) {
    return a->at_ms != b->at_ms ? a->at_ms < b->at_ms : a->order < b->order;
}

static sim_event **heap_of(const sim *s, size_t *count) {
    *count = s->queue.size / sizeof(sim_event *);
    return (void *)s->queue.data;
}

static void push(sim *s, sim_event *event) {
    size_t count;
    cli_need(topo_buf_extend(&s->queue, sizeof(sim_event *)));
    sim_event **heap = heap_of(s, &count);
    size_t at = count - 1;
    for (; at && is_before(event, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = event;
}

static sim_event *pop(sim *s, uint64_t until_ms) {
    size_t count, at = 0;
    sim_event **heap = heap_of(s, &count);
    if (!count || heap[0]->at_ms > until_ms)
        return NULL;
    sim_event *first = heap[0], *last = heap[--count];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && is_before(heap[child + 1], heap[child]);
        if (!is_before(heap[child], last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    topo_buf_truncate(&s->queue, count * sizeof(sim_event *));
    return first;
}

sim_event *sim_after(sim *s, uint64_t delay_ms, sim_process *process,
                     void (*fire)(sim *s, sim_event *event), void *target, const void *bytes,
                     size_t size) {
    sim_event *event = cli_need(malloc(sizeof *event + size));
    *event = (sim_event){.at_ms = s->now_ms + delay_ms,
                         .order = ++s->event_count,
                         .fire = fire,
                         .process = process,
                         .life = process ? process->life : 0,
                         .target = target,
                         .size = size};
    if (bytes)
        memcpy(event->bytes, bytes, size);
    push(s, event);
    return event;
}

void sim_wake(sim *s, sim_process *process, uint64_t at_ms, void (*fire)(sim *, sim_event *),
              void *target) {
    at_ms = TOPO_MAX(at_ms, s->now_ms + 1);
    if (at_ms >= process->planned_ms)
        return;
    process->planned_ms = at_ms;
    sim_after(s, at_ms - s->now_ms, process, fire, target, NULL, 0)->timer_ms = at_ms;
}

/* False for an event of an earlier life, or a timer that has been set again since. */
static bool take_turn(sim_process *process, const sim_event *event) {
    if (process->life != event->life || (event->timer_ms && event->timer_ms != process->planned_ms))
        return false;
    if (event->timer_ms)
        process->planned_ms = SRV_NEVER;
    return true;
}

void sim_run(sim *s, uint64_t for_ms) {
    uint64_t until_ms = s->now_ms + for_ms, at_once = 0;
    for (sim_event *event; (event = pop(s, until_ms));) {
        sim_process *process = event->process;
        at_once = event->at_ms <= s->now_ms ? at_once + 1 : 0;
        s->now_ms = TOPO_MAX(s->now_ms, event->at_ms);
        if (process && process->life == event->life && process->paused) {
            topo_list_append(&process->backlog, &event->link);
            continue;
        }
        if (!process || take_turn(process, event))
            event->fire(s, event);
        free(event);
        if (at_once > MAX_EVENTS_AT_ONCE)
            sim_fail(s, "Progress: the clock has stopped");
        sim_rules_check(s);
    }
    s->now_ms = until_ms;
}

/* ---- Processes ---- */

void sim_process_start(sim_process *process) {
    *process = (sim_process){.life = process->life + 1, .alive = true, .planned_ms = SRV_NEVER};
    topo_list_init(&process->backlog);
}

void sim_process_kill(sim_process *process) {
    TOPO_LIST_FOREACH (link, &process->backlog)
        free(TOPO_CONTAINER_OF(link, sim_event, link));
    sim_process_start(process);
    process->alive = false;
}

void sim_process_resume(sim *s, sim_process *process) {
    process->paused = false;
    /* They keep their times, and so come before any that is due now. */
    for (topo_list *link; process->alive && (link = topo_list_pop(&process->backlog));)
        push(s, TOPO_CONTAINER_OF(link, sim_event, link));
}

/* ---- Life ---- */

void sim_init(sim *s, const sim_config *config, uint64_t seed) {
    s->config = *config;
    s->random = seed;
    s->now_ms = s->calm_ms = SIM_START_MS;
    SIM_FOREACH (machine, s->machines) {
        machine->s = s;
        snprintf(machine->name, sizeof machine->name, "n%u", (unsigned)(machine - s->machines));
    }
    for (uint32_t i = 0; i < config->daemons; i++) {
        s->daemons[i] = (sim_daemon){.s = s, .skew_ms = (int64_t)sim_random(s, 0, 2000) - 1000};
        sim_daemon_start(&s->daemons[i]);
    }
    sim_run(s, 2 * SIM_SECOND);
    sim_apply(s, config->hosts * config->devices / config->tp);
}

void sim_fini(sim *s) {
    s->verbose = false;
    SIM_FOREACH (machine, s->machines)
        sim_kill(machine, true);
    SIM_FOREACH (daemon, s->daemons)
        sim_daemon_kill(daemon);
    for (sim_event *event; (event = pop(s, SRV_NEVER));)
        free(event);
    sim_revision **revisions = (void *)s->store.revisions.data;
    for (size_t i = 0; i < s->store.revisions.size / sizeof(sim_revision *); i++)
        topo_job_free(revisions[i]->job);
    topo_buf_fini(&s->store.revisions);
    topo_buf_fini(&s->attempts);
    topo_buf_fini(&s->queue);
    topo_arena_fini(&s->arena);
}
