/* The store: records under compare-and-swap, leases, and a feed that reaches each daemon in order.
 * What was once stored stays in the arena, so a copy of the contents is a backup. */
#include <stdio.h>

#include "client/cli/support/alloc.h"
#include "rpc/copy.h"
#include "tests/sim/sim.h"
#include "topology/assign.h"

/* One commit as a daemon is told of it, or all that the store has. */
typedef struct {
    bool listing;
    uint64_t lease; /* with a listing: the daemon's */
    sim_contents contents;
} batch;

typedef struct {
    sim_answer_fn *answer;
    bool durable;
    const srv_assignment *assignment;
    const char *comment;
    sim_contents contents; /* its head is as the daemon knew it */
} request;

typedef struct {
    sim_answer_fn *answer;
    topo_code code;
} outcome;

#define SIZE_OF(type, self)                                                                        \
    (offsetof(type, contents.entries) + (self)->contents.count * sizeof(sim_entry))

static uint64_t in_order(sim *s, uint64_t *last_ms) {
    uint64_t most_ms = sim_random(s, 0, 40) ? 10 : 400;
    uint64_t delay_ms = sim_random(s, 1, s->config.shared ? most_ms : 3);
    *last_ms = TOPO_MAX(*last_ms, s->now_ms + delay_ms);
    return *last_ms - s->now_ms;
}

static sim_entry *find(const sim_contents *contents, const char *key) {
    for (size_t i = 0; i < contents->count; i++) {
        if (strcmp(contents->entries[i].key, key) == 0)
            return (sim_entry *)&contents->entries[i];
    }
    return NULL;
}

/* ---- The feed ---- */

static bool exists(const void *contents, const char *key) {
    return find(contents, key) != NULL;
}

static void on_batch(sim *s, sim_event *event) {
    sim_daemon *daemon = event->target;
    const batch *got = (const batch *)event->bytes;
    daemon->head = got->contents.head;
    srv_time now = sim_daemon_begin(daemon);
    for (int own = 0; own < 2; own++) {
        for (size_t i = 0; i < got->contents.count; i++) {
            const sim_entry *entry = &got->contents.entries[i];
            srv_record record = {entry->key, entry->value, entry->size, entry->version};
            topo_error error;
            if ((strstr(entry->key, daemon->id) != NULL) == own &&
                !srv_members_take(daemon->members, &record, now, &error))
                sim_fail(s, "%s cannot be read: %s", entry->key, error.message);
        }
    }
    if (got->listing) {
        /* A job that is applied later has a machine that never knew the store to be away. */
        if (!daemon->loaded && (daemon->head.version || got->contents.count))
            srv_members_set_store(daemon->members, "it is starting", 0, now);
        daemon->loaded = true;
        srv_members_prune(daemon->members, exists, &got->contents, now);
        srv_members_set_store(daemon->members, got->lease ? NULL : "no lease", got->lease, now);
    }
    sim_daemon_end(daemon);
}

static void feed(sim_daemon *daemon, const batch *news) {
    sim_after(daemon->s, in_order(daemon->s, &daemon->from_store_ms), &daemon->process, on_batch,
              daemon, news, SIZE_OF(batch, news));
}

/* `changes` has no value for what is deleted. */
static void commit(sim *s, const sim_entry *changes, size_t count) {
    sim_contents *now = &s->store.now;
    batch news = {.contents.head = now->head};
    s->store.version++;
    for (const sim_entry *change = changes; change < changes + count; change++) {
        sim_entry *entry = find(now, change->key),
                  *told = &news.contents.entries[news.contents.count++];
        *told = *change;
        told->version = s->store.version;
        if (!entry && change->value && now->count == TOPO_COUNT(now->entries))
            sim_fail(s, "the store grows without end");
        if (change->value)
            *(entry ? entry : &now->entries[now->count++]) = *told;
        else if (entry)
            *entry = now->entries[--now->count];
    }
    SIM_FOREACH (daemon, s->daemons) {
        if (daemon->process.alive && daemon->fed)
            feed(daemon, &news);
    }
}

/* Deletes the records of a lease, which are the durable ones for 0. */
static void drop(sim *s, uint64_t lease) {
    sim_contents gone = {0};
    for (size_t i = 0; i < s->store.now.count; i++) {
        if (s->store.now.entries[i].lease == lease)
            memcpy(gone.entries[gone.count++].key, s->store.now.entries[i].key,
                   sizeof gone.entries->key);
    }
    commit(s, gone.entries, gone.count);
}

/* ---- Leases ---- */

static void on_lease_end(sim *s, sim_event *event) {
    if (s->store.down)
        sim_after(s, SIM_LEASE_MS, NULL, on_lease_end, NULL, NULL, 0)->number = event->number;
    else
        drop(s, event->number);
}

void sim_store_end_lease(sim *s, sim_daemon *daemon) {
    uint64_t end_ms =
        s->config.shared ? TOPO_MAX(daemon->renewed_ms + SIM_LEASE_MS, s->now_ms) : s->now_ms;
    if (daemon->lease)
        sim_after(s, end_ms - s->now_ms, NULL, on_lease_end, NULL, NULL, 0)->number = daemon->lease;
    daemon->lease = 0;
    daemon->fed = false;
}

static void on_offline(sim *s, sim_event *event) {
    (void)s;
    sim_daemon *daemon = event->target;
    srv_members_set_store(daemon->members, "it does not answer", 0, sim_daemon_begin(daemon));
    sim_daemon_end(daemon);
}

void sim_store_tend(sim_daemon *daemon) {
    sim *s = daemon->s;
    bool was_fed = daemon->fed, reachable = !s->store.down && !daemon->cut;
    if (s->store.down || !s->config.shared || (reachable && !daemon->process.paused))
        daemon->renewed_ms = s->now_ms;
    else if (s->now_ms >= daemon->renewed_ms + SIM_LEASE_MS)
        sim_store_end_lease(s, daemon);
    daemon->fed &= reachable;
    if (was_fed && !daemon->fed)
        sim_after(s, in_order(s, &daemon->from_store_ms), &daemon->process, on_offline, daemon,
                  NULL, 0);
    bool needs_lease = !daemon->lease && !(s->store.full && s->config.shared);
    if (!reachable || daemon->process.paused || (daemon->fed && !needs_lease))
        return;
    daemon->lease = needs_lease ? ++s->store.last_lease : daemon->lease;
    daemon->fed = true;
    feed(daemon, &(batch){true, daemon->lease, s->store.now});
}

/* ---- Revisions ---- */

static void add_revision(sim *s, const Topod__V1__JobSpec *spec, const srv_assignment *assignment,
                         const char *comment) {
    sim_head *head = &s->store.now.head;
    sim_revision *revision = CLI_ARENA_NEW(&s->arena, sim_revision, 1);
    topo_error error;
    *revision = (sim_revision){++head->last_revision, comment,
                               topo_job_new(spec, assignment, &error), s->now_ms};
    if (!revision->job)
        sim_fail(s, "revision %u is not valid: %s", (unsigned)revision->number, error.message);
    topo_buf_append(&s->store.revisions, &revision, sizeof(sim_revision *));
    head->oldest_revision = head->newest ? head->oldest_revision : revision->number;
    head->newest = revision;
    head->version = s->store.version + 1;
    sim_trace(s, "store: revision %u: %s", (unsigned)revision->number, comment);
    commit(s, NULL, 0);
}

bool sim_apply(sim *s, uint32_t dp) {
    const sim_config *config = &s->config;
    uint32_t listed = config->hosts + config->spares, ranks = dp * config->tp;
    if (config->listed && ranks > listed * config->devices)
        return false;
    Topod__V1__JobSpec *spec = cli_arena_message(&s->arena, &topod__v1__job_spec__descriptor);
    spec->name = "job";
    spec->parallelism = cli_arena_message(&s->arena, &topod__v1__parallelism_info__descriptor);
    spec->parallelism->data_parallel_size = dp;
    spec->parallelism->tensor_parallel_size = config->tp;
    spec->min_dp = TOPO_MIN(config->min_dp, dp);
    spec->independent_replicas = config->independent;
    spec->hosts = CLI_ARENA_NEW(&s->arena, Topod__V1__HostGroup *, 1);
    spec->hosts[0] = cli_arena_message(&s->arena, &topod__v1__host_group__descriptor);
    spec->hosts[0]->names = cli_arena_printf(&s->arena, "n[0-%u]", listed - 1);
    spec->hosts[0]->devices_per_host = config->devices;
    spec->n_hosts = config->listed;
    const sim_revision *old = s->store.now.head.newest;
    srv_assignment *carried = NULL;
    if (old && !topo_assign_carry(old->job->spec, old->job->assignment, spec, ranks, &s->arena,
                                  &carried, NULL))
        sim_fail(s, "out of memory");
    add_revision(s, spec, carried, cli_arena_printf(&s->arena, "an operator applies dp=%u", dp));
    return true;
}

void sim_delete(sim *s) {
    s->store.now.head.newest = NULL;
    s->store.now.head.version = s->store.version + 1;
    drop(s, 0);
}

void sim_store_restore(sim *s, const sim_contents *contents, bool with_runs) {
    sim_contents *now = &s->store.now;
    size_t kept = 0;
    for (size_t i = 0; i < now->count; i++) {
        if (now->entries[i].lease)
            now->entries[kept++] = now->entries[i];
    }
    now->count = kept;
    now->head = contents->head;
    now->head.version = now->head.version ? ++s->store.version : 0;
    for (size_t i = 0; with_runs && i < contents->count; i++) {
        if (!contents->entries[i].lease)
            now->entries[now->count++] = contents->entries[i];
    }
    SIM_FOREACH (daemon, s->daemons) {
        if (daemon->process.alive && daemon->fed)
            feed(daemon, &(batch){true, daemon->lease, *now});
    }
}

void sim_store_replace(sim *s, const sim_contents *contents) {
    bool alive[SIM_MAX_DAEMONS];
    for (size_t i = 0; i < SIM_MAX_DAEMONS; i++) {
        alive[i] = s->daemons[i].process.alive;
        sim_daemon_kill(&s->daemons[i]);
    }
    sim_store_restore(s, contents, true);
    s->forgot_ms = s->now_ms;
    for (size_t i = 0; i < SIM_MAX_DAEMONS; i++) {
        if (alive[i])
            sim_daemon_start(&s->daemons[i]);
    }
}

/* ---- A daemon's writes ---- */

static topo_code carry_out(sim_daemon *daemon, request *asked) {
    sim *s = daemon->s;
    const sim_contents *now = &s->store.now;
    bool puts = asked->assignment,
         conflict = asked->durable && asked->contents.head.version != now->head.version;
    for (size_t i = 0; i < asked->contents.count; i++) {
        sim_entry *entry = &asked->contents.entries[i];
        const sim_entry *stored = find(now, entry->key);
        conflict |= asked->durable && entry->version != (stored ? stored->version : 0);
        puts |= entry->value != NULL;
        entry->lease = asked->durable ? 0 : daemon->lease;
    }
    if (s->store.down || daemon->cut || !daemon->fed || (puts && !asked->durable && !daemon->lease))
        return TOPO_UNAVAILABLE;
    if (puts && s->store.full && (asked->durable || s->config.shared))
        return TOPO_RESOURCE_EXHAUSTED;
    if (conflict)
        return TOPO_ABORTED;
    if (asked->assignment)
        add_revision(s, now->head.newest->job->spec, asked->assignment, asked->comment);
    else if (asked->contents.count)
        commit(s, asked->contents.entries, asked->contents.count);
    return TOPO_OK;
}

static void on_outcome(sim *s, sim_event *event) {
    (void)s;
    const outcome *got = (const outcome *)event->bytes;
    topo_error error;
    topo_error_set(&error, got->code, "the change was not stored: %s", topo_code_name(got->code));
    if (got->answer)
        got->answer(event->target, got->code == TOPO_OK ? NULL : &error);
}

static void on_request(sim *s, sim_event *event) {
    sim_daemon *daemon = event->target;
    request *asked = (request *)event->bytes;
    if (daemon->process.life != event->number)
        return;
    outcome result = {asked->answer, carry_out(daemon, asked)};
    sim_after(s, in_order(s, &daemon->from_store_ms), &daemon->process, on_outcome, daemon, &result,
              sizeof result);
}

static void send(sim_daemon *daemon, const request *asked) {
    sim_after(daemon->s, in_order(daemon->s, &daemon->to_store_ms), NULL, on_request, daemon, asked,
              SIZE_OF(request, asked))
        ->number = daemon->process.life;
}

void sim_store_write(sim_daemon *daemon, const srv_record *records, size_t count, bool durable,
                     sim_answer_fn *answer) {
    request asked = {answer, durable, .contents = {.head = daemon->head, .count = count}};
    for (size_t i = 0; i < count; i++) {
        sim_entry *entry = &asked.contents.entries[i];
        snprintf(entry->key, sizeof entry->key, "%s", records[i].key);
        entry->size = records[i].size;
        entry->version = records[i].version;
        if (records[i].value)
            entry->value =
                cli_need(topo_arena_copy(&daemon->s->arena, records[i].value, entry->size));
    }
    send(daemon, &asked);
}

void sim_store_assign(sim_daemon *daemon, const srv_assignment *assignment, const char *comment,
                      sim_answer_fn *answer) {
    topo_arena *arena = &daemon->s->arena;
    send(daemon, &(request){answer,
                            true,
                            cli_need(rpc_copy_into(&assignment->base, arena)),
                            cli_arena_printf(arena, "%s", comment),
                            {.head = daemon->head}});
}
