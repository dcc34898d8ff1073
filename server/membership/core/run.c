#include "server/membership/core/run.h"

#include <inttypes.h>

#include "base/text.h"
#include "server/membership/core/absence.h"
#include "server/membership/core/blame.h"
#include "server/membership/core/history.h"
#include "server/membership/core/launches.h"
#include "server/membership/core/reports.h"
#include "server/membership/core/worlds.h"

/* After the second failure in a row within QUICK_MS of a start, restarts wait twice as long each
 * time. */
#define QUICK_MS 60000
#define FIRST_BACKOFF_MS 500u
#define MAX_BACKOFF_MS 30000u

/* An attempt that lasts this long shows that the script can run. */
#define RAN_WELL_MS 600000

#define MAX_SET_ASIDE 64
#define MAX_COMMENT 512

typedef struct {
    srv_members *members;
    srv_world *world;
    topo_arena *arena;
    srv_run_record *next; /* a copy of the world's record, to be changed */
    srv_run *run;         /* and of its run */
} draft;

static void end_run(draft *self, Topod__V1__RunState state) {
    self->run->state = state;
    self->run->end_unix_ms = self->members->now.unix_ms;
}

/* ---- Starting ---- */

static bool all_ready(srv_members *members, const srv_world *world, uint64_t attempt) {
    for (uint32_t i = 0; i < world->slot_count; i++) {
        const srv_slot *slot = &world->slots[i];
        if (!slot->claim || slot->report->attempt != attempt ||
            slot->report->state != SRV_WORKERS(READY) || srv_is_leaving(slot->claim->record) ||
            !srv_claim_is_current(members, slot->claim))
            return false;
    }
    return world->slot_count > 0;
}

static bool has_backed_off(const draft *self) {
    uint32_t failures = self->next->quick_failures;
    uint64_t pause_ms = failures < 2 ? 0 : FIRST_BACKOFF_MS << TOPO_MIN(failures - 2, 8);
    return srv_has_come(self->members,
                        self->world->changed_ms + TOPO_MIN(pause_ms, MAX_BACKOFF_MS));
}

/* What one run has learnt of its hosts means nothing to the next. */
static void forget_faults(srv_run_record *record) {
    record->quick_failures = 0;
    record->suspect = record->script_suspected = false;
    record->n_set_aside = 0;
}

static void begin_run(draft *self) {
    const srv_members *members = self->members;
    const srv_run last = *self->run;
    uint64_t facts[] = {self->world->number, last.attempt, (uint64_t)members->now.unix_ms};
    uint64_t id = topo_hash(0, members->config.daemon_id, strlen(members->config.daemon_id));
    id = topo_hash(topo_hash(id, facts, sizeof facts), self->world->key, strlen(self->world->key));
    topod__v1__run__init(self->run);
    self->run->id = topo_arena_printf(self->arena, "%016" PRIx64, id);
    self->run->replica = self->world->number ? self->world->number - 1 : 0;
    self->run->attempt = last.attempt + 1;
    self->run->start_unix_ms = members->now.unix_ms;
    self->run->attempt_start_unix_ms = last.attempt_start_unix_ms;
    self->run->max_restarts = UINT32_MAX;
    for (uint32_t i = 0; i < self->world->slot_count; i++) {
        const Topod__V1__Host *host = self->world->slots[i].claim->record->host;
        self->run->max_restarts = TOPO_MIN(self->run->max_restarts, host->max_restarts);
    }
    forget_faults(self->next);
}

/* Remembers a suspect that has given way, so that it is not the next spare to be taken. */
static void set_suspect_aside(draft *self) {
    const topo_devices *devices = &self->members->job->devices;
    srv_run_record *next = self->next;
    uint32_t host;
    if (!next->suspect || (topo_devices_find_host(devices, self->run->failed_host, &host, NULL) &&
                           host < devices->node_count))
        return;
    size_t kept = TOPO_MIN(next->n_set_aside, MAX_SET_ASIDE - 1);
    char **names = TOPO_ARENA_NEW(self->arena, char *, kept + 1);
    if (!names)
        return;
    names[0] = self->run->failed_host;
    for (size_t i = 0; i < kept; i++)
        names[i + 1] = next->set_aside[i];
    next->set_aside = names;
    next->n_set_aside = kept + 1;
    next->script_suspected = true;
}

static bool start_attempt(draft *self) {
    const srv_members *members = self->members;
    srv_world *world = self->world;
    srv_run *run = self->run;
    bool restart = run->state == SRV_RUN(RESTARTING);
    if (!all_ready(self->members, world, run->attempt + !restart) ||
        (restart && !has_backed_off(self)) || !members->found.listened)
        return false;
    if (restart) {
        set_suspect_aside(self);
        srv_history_resume(self->next, members->now.unix_ms, self->arena);
    } else {
        begin_run(self);
    }
    const srv_slot *master = &world->slots[0];
    run->state = SRV_RUN(RUNNING);
    run->revision = members->view.revision;
    run->attempt_start_unix_ms = TOPO_MAX(members->now.unix_ms, run->attempt_start_unix_ms + 1);
    /* Another daemon, whose clock is ahead, may have admitted a host. */
    for (uint32_t i = 0; i < world->slot_count; i++)
        run->attempt_start_unix_ms =
            TOPO_MAX(run->attempt_start_unix_ms, world->slots[i].report->admitted_unix_ms);
    run->master_address = srv_host_address(master->claim->record->host);
    run->master_port = master->report->master_port;
    run->ports = master->report->ports;
    run->n_ports = master->report->n_ports;
    srv_world_digest(members, world);
    self->next->layout = world->layout;
    self->next->assignment = world->assignment;
    self->next->host_count = world->slot_count;
    self->next->adopted_under = 0;
    self->next->suspect = false;
    self->next->done = (ProtobufCBinaryData){0};
    return true;
}

/* ---- Taking up again ---- */

static void adopt(draft *self, const srv_ticket *ticket) {
    srv_run_record *next = self->next;
    if (strcmp(ticket->run->id, self->run->id) != 0)
        forget_faults(next);
    *self->run = *ticket->run;
    self->run->state = SRV_RUN(RUNNING);
    next->layout = ticket->layout;
    next->assignment = ticket->assignment;
    next->host_count = ticket->host_count;
    next->adopted_under = srv_world_identity(self->members, self->world);
    next->suspect = false;
    next->done = (ProtobufCBinaryData){0};
}

static void revive(draft *self) {
    srv_history_retract(self->next, self->arena);
    self->run->state = SRV_RUN(RUNNING);
    self->run->end_unix_ms = 0;
    self->run->outcome = SRV_OUTCOME(UNSPECIFIED);
    self->run->cause = "";
}

/* ---- Ending ---- */

static void end_attempt(draft *self, const srv_blame *blame) {
    srv_run *run = self->run;
    run->outcome = blame->outcome;
    run->cause = (char *)blame->cause;
    run->failed_host = (char *)(blame->host ? blame->host : "");
    run->failed_ranks = blame->ranks;
    run->n_failed_ranks = blame->rank_count;
    run->exit_code = blame->exit_code;
    run->hang = blame->hang;
    srv_history_add(self->next, blame->unix_ms ? blame->unix_ms : self->members->now.unix_ms,
                    self->arena);
}

static void restart(draft *self, uint32_t *count) {
    self->run->state = SRV_RUN(RESTARTING);
    self->run->attempt++;
    ++*count;
}

static void follow_change(draft *self) {
    const srv_job_view *job = &self->members->view;
    const char *what = !self->world->rank_count                    ? "removed the replica"
                       : self->next->layout != self->world->layout ? "changed the layout"
                                                                   : "changed the assignment";
    size_t size = topo_utf8_trim(job->comment, strnlen(job->comment, MAX_COMMENT));
    const char *cause =
        topo_arena_printf(self->arena, "revision %" PRIu64 " %s%s%.*s", job->revision, what,
                          size ? ": " : "", (int)size, job->comment);
    end_attempt(self, &(srv_blame){.outcome = SRV_OUTCOME(PLANNED), .cause = cause});
    self->next->done = (ProtobufCBinaryData){0};
    self->next->quick_failures = 0;
    if (self->world->rank_count)
        restart(self, &self->run->planned_restarts);
    else
        end_run(self, SRV_RUN(STOPPED));
}

/* A host that is at fault twice in a row gives way. If that does not help, it was not the host. */
static void learn_from(draft *self, const srv_blame *blame) {
    srv_run_record *next = self->next;
    int64_t lasted_ms = blame->unix_ms - self->run->attempt_start_unix_ms;
    next->quick_failures = lasted_ms < QUICK_MS ? next->quick_failures + 1 : 0;
    next->script_suspected &= lasted_ms < RAN_WELL_MS;
    next->suspect =
        *blame->host && strcmp(blame->host, self->run->failed_host) == 0 && !next->script_suspected;
}

static void fail_attempt(draft *self, const srv_blame *blame) {
    const srv_world *world = self->world;
    const srv_slot *gone = world->slots, *end = gone + world->slot_count;
    while (gone < end && (gone->claim || !gone->done))
        gone++;
    learn_from(self, blame);
    end_attempt(self, blame);
    self->next->done = (ProtobufCBinaryData){0};
    if (self->run->restart_count >= self->run->max_restarts) {
        end_run(self, SRV_RUN(FAILED));
    } else if (gone < end && blame->cause) {
        const char *name = srv_slot_name(self->members, gone, self->arena);
        self->run->cause = topo_arena_printf(
            self->arena, "%s; %s has finished and left, so the run cannot restart", blame->cause,
            *name ? name : "a host");
        end_run(self, SRV_RUN(FAILED));
    } else {
        restart(self, &self->run->restart_count);
    }
}

static bool record_done(draft *self) {
    const srv_world *world = self->world;
    size_t size = (world->slot_count + 7) / 8;
    uint8_t *done = TOPO_ARENA_NEW(self->arena, uint8_t, size);
    uint32_t before = 0, after = 0;
    for (uint32_t i = 0; done && i < world->slot_count; i++) {
        const srv_slot *slot = &world->slots[i];
        before += slot->done;
        if (slot->done || (slot->report->state == SRV_WORKERS(SUCCEEDED) &&
                           srv_report_is_running(self->run, slot->report))) {
            done[i / 8] |= (uint8_t)(1u << i % 8);
            after++;
        }
    }
    self->next->done = (ProtobufCBinaryData){size, done};
    if (after > before && after == world->slot_count) {
        Topod__V1__Outcome of_cause = self->run->outcome;
        self->run->outcome = SRV_OUTCOME(SUCCEEDED);
        srv_history_add(self->next, self->members->now.unix_ms, self->arena);
        self->run->outcome = of_cause;
        end_run(self, SRV_RUN(SUCCEEDED));
    }
    return after > before;
}

/* ---- With none of its hosts here ---- */

/* The run ended when its hosts went, so those that have come since are of the next launch. */
static void give_up(draft *self, Topod__V1__Outcome outcome, const char *cause) {
    int64_t unix_ms = TOPO_MAX(srv_unix_ms_at(self->members, self->world->unattended_ms),
                               self->run->attempt_start_unix_ms);
    if (self->run->state == SRV_RUN(RUNNING)) {
        end_attempt(self, &(srv_blame){.outcome = outcome, .cause = cause, .unix_ms = unix_ms});
    } else {
        self->run->cause = topo_arena_printf(self->arena, "%s; %s", self->run->cause, cause);
        self->run->outcome = outcome == SRV_OUTCOME(SUPERSEDED) ? outcome : self->run->outcome;
    }
    self->run->state = SRV_RUN(FAILED);
    self->run->end_unix_ms = unix_ms;
}

static bool advance_unattended(draft *self) {
    srv_members *members = self->members;
    srv_world *world = self->world;
    bool running = self->run->state == SRV_RUN(RUNNING);
    srv_blame blame;
    if (srv_world_is_relaunched(members, world)) {
        give_up(self, SRV_OUTCOME(SUPERSEDED), "every host went, and the job was launched again");
        return true;
    }
    if (srv_world_has_relief(members, world) && !running)
        return false;
    if (srv_world_has_relief(members, world) && !world->held &&
        self->run->restart_count < self->run->max_restarts) {
        if (!srv_find_blame(members, world, self->arena, &blame))
            return false;
        fail_attempt(self, &blame);
        return true;
    }
    if (!srv_world_is_abandoned(members, world))
        return false;
    give_up(self, SRV_OUTCOME(ABANDONED),
            running ? "every host was lost, and no host came back"
                    : "no host came back to restart");
    return true;
}

static bool advance(draft *self, bool may_start) {
    srv_world *world = self->world;
    bool running = self->run->state == SRV_RUN(RUNNING);
    bool restarting = self->run->state == SRV_RUN(RESTARTING);
    srv_blame blame;
    if (world->ticket)
        adopt(self, world->ticket);
    else if (world->returned)
        revive(self);
    else if (running && !world->detached && !srv_world_matches_run(self->members, world))
        follow_change(self);
    else if (restarting && !world->rank_count)
        end_run(self, SRV_RUN(STOPPED));
    else if ((running || restarting) && world->unattended_ms != SRV_NEVER)
        return advance_unattended(self);
    else if (!running)
        return may_start && start_attempt(self);
    else if (srv_find_blame(self->members, world, self->arena, &blame))
        fail_attempt(self, &blame);
    else
        return record_done(self);
    return true;
}

srv_run_record *srv_run_advance(srv_members *members, srv_world *world, bool may_start,
                                topo_arena *arena) {
    srv_run_record next = *world->record;
    srv_run run = *next.run;
    next.run = &run;
    if (!advance(&(draft){members, world, arena, &next, &run}, may_start))
        return NULL;
    next.run = topo_arena_copy(arena, &run, sizeof run);
    return next.run ? topo_arena_copy(arena, &next, sizeof next) : NULL;
}
