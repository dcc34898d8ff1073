/* The machine's life, its events and its step. */
#include <stdlib.h>

#include "server/membership/core/announce.h"
#include "server/membership/core/claims.h"
#include "server/membership/core/decisions.h"
#include "server/membership/core/presence.h"
#include "server/membership/core/refusals.h"
#include "server/membership/core/review.h"
#include "server/membership/core/sessions.h"
#include "server/membership/core/trouble.h"
#include "server/membership/core/worlds.h"

/* Reviews are 1 ms apart for each so many claims and hosts, which leaves most of the time to other
 * jobs; but no further than the second number. */
#define HOSTS_PER_MS 100
#define MAX_PAUSE_MS 2000

/* A step that is this late means that the daemon was not running, and so could hear no host. To see
 * that, there is one in each PULSE_MS while anything is waited for. */
#define STALL_MS 2000
#define PULSE_MS 1000

/* A daemon that has lost a shared store sends its hosts to the others, which will soon miss them.
 * It first waits this long, or a quarter of the grace period, as the loss may be brief. */
#define SHED_AFTER_MS 2000

srv_members *srv_members_new(const srv_members_config *config, srv_time now) {
    srv_members *members = malloc(sizeof *members);
    if (!members)
        return NULL;
    *members = (srv_members){
        .config = *config,
        .now = now,
        .empty_ms = now.ms,
        .enough_ms = SRV_NEVER,
        .growable_ms = SRV_NEVER,
        .planned_ms = SRV_NEVER,
        .stale = true,
    };
    topo_list_init(&members->claims);
    topo_list_init(&members->losses);
    topo_list_init(&members->doubted);
    srv_presence_init(&members->presence);
    srv_findings_free(&members->found);
    return members;
}

void srv_members_free(srv_members *members) {
    if (!members)
        return;
    srv_sessions_end(members, NULL);
    srv_refusals_forget_all(members);
    srv_presence_fini(&members->presence);
    srv_claims_free(members);
    srv_worlds_free(members);
    srv_findings_free(&members->found);
    srv_forget_status(members);
    topo_arena_fini(&members->job_arena);
    for (size_t i = 0; i < SRV_TROUBLE_COUNT; i++)
        free(members->troubles[i]);
    free(members);
}

static bool has_job(const srv_members *members) {
    return members->view.state == SRV_JOB_READY || members->view.state == SRV_JOB_LOADING;
}

bool srv_members_is_vacant(const srv_members *members) {
    SRV_FOREACH_WORLD (world, members) {
        if (world->version)
            return false;
    }
    return !has_job(members) && !members->parts.count && members->wake_ms == SRV_NEVER &&
           !members->deciding && !members->syncing && topo_list_empty(&members->doubted) &&
           srv_presence_is_idle(&members->presence);
}

/* ---- The job ---- */

static bool take_revision(srv_members *members, const topo_job *job) {
    topo_arena arena = {0};
    srv_host *hosts = TOPO_ARENA_NEW(&arena, srv_host, job->devices.host_count);
    if (!hosts || !srv_worlds_divide(members, job, &arena)) {
        topo_arena_fini(&arena);
        return false;
    }
    /* A job that has been restored may have a run that this store has never had. */
    if (!members->job && members->view.inherited)
        srv_forgive(members);
    topo_arena_fini(&members->job_arena);
    members->job = job;
    members->job_arena = arena;
    members->hosts = hosts;
    members->job_changed_ms = members->now.ms;
    srv_claims_relocate(members);
    srv_stir(members);
    return true;
}

bool srv_members_set_job(srv_members *members, const srv_job_view *job, srv_time now) {
    members->now = now;
    if (job->state != members->view.state || job->head_version != members->view.head_version)
        srv_stir(members);
    bool had_job = has_job(members);
    members->view = *job;
    if (job->state == SRV_JOB_DELETED || job->head_version < members->deleted_version)
        members->deleted_version = job->state == SRV_JOB_DELETED ? job->head_version : 0;
    /* At once, as the name may be a new job's by the next step. */
    if (had_job && !has_job(members)) {
        srv_sessions_end_jobless(members);
        srv_refusals_forget_all(members);
        srv_claims_void(members);
        srv_announce(members);
    }
    if (job->state != SRV_JOB_READY || job->compiled == members->job ||
        take_revision(members, job->compiled))
        return true;
    members->view.state = SRV_JOB_LOADING;
    return false;
}

/* ---- The store ---- */

void srv_members_set_store(srv_members *members, const char *trouble, uint64_t lease,
                           srv_time now) {
    members->now = now;
    bool new_lease = lease && members->lease && lease != members->lease;
    if (new_lease)
        srv_presence_mark_all(members);
    if (!trouble && (new_lease || (!members->online && members->offline_ms)))
        srv_forgive(members);
    if (trouble && (members->online || !members->offline_ms))
        members->offline_ms = now.ms;
    members->online = !trouble;
    members->lease = lease ? lease : members->lease;
    srv_set_trouble(members, SRV_TROUBLE_OFFLINE, trouble);
}

bool srv_members_take(srv_members *members, const srv_record *record, srv_time now,
                      topo_error *error) {
    members->now = now;
    if (strncmp(record->key, SRV_RUN_PREFIX, strlen(SRV_RUN_PREFIX)) != 0)
        return srv_claims_take(members, record, error);
    const char *suffix = record->key + strlen(SRV_RUN_PREFIX) + strlen(members->config.job);
    return srv_world_take(members, suffix, record, error);
}

static const char *first_gone(const srv_members *members,
                              bool (*exists)(const void *arg, const char *key), const void *arg) {
    TOPO_MAP_FOREACH (entry, &members->parts) {
        const srv_part *part = entry->value;
        if (!exists(arg, part->key))
            return part->key;
    }
    SRV_FOREACH_WORLD (world, members) {
        if (world->version && !exists(arg, world->key))
            return world->key;
    }
    return NULL;
}

void srv_members_prune(srv_members *members, bool (*exists)(const void *arg, const char *key),
                       const void *arg, srv_time now) {
    const char *key;
    while ((key = first_gone(members, exists, arg)) &&
           srv_members_take(members, &(srv_record){.key = key}, now, NULL))
        continue;
}

void srv_members_published(srv_members *members, const topo_error *error, srv_time now) {
    members->now = now;
    if (error || members->presence.puts || !members->presence.session_count)
        srv_set_trouble(members, SRV_TROUBLE_PRESENCE, error ? error->message : NULL);
    srv_presence_settle(members, !error);
    if (error)
        srv_forgive(members);
    if (error && error->code == TOPO_RESOURCE_EXHAUSTED)
        srv_sessions_turn_away(members, error->message);
}

/* ---- Steps ---- */

static uint64_t shed_due_ms(const srv_members *members) {
    if (members->online || !members->config.shared_store ||
        (!members->presence.session_count && topo_list_empty(&members->doubted)))
        return SRV_NEVER;
    return members->offline_ms + TOPO_MIN(SHED_AFTER_MS, members->config.grace_period_ms / 4);
}

/* When the findings are out of date for the passing of time alone. */
static uint64_t expiry_ms(const srv_members *members) {
    const srv_findings *found = &members->found;
    if (members->stale)
        return SRV_NEVER;
    return TOPO_MIN(found->timer_ms, members->config.shared_store ? SRV_NEVER : found->deadline_ms);
}

uint64_t srv_members_due_ms(const srv_members *members) {
    if (srv_sessions_need_sync(members))
        return 0;
    uint64_t due_ms =
        TOPO_MIN(TOPO_MAX(members->wake_ms, members->next_review_ms), expiry_ms(members));
    if (TOPO_MIN(members->found.deadline_ms, members->found.timer_ms) != SRV_NEVER)
        due_ms = TOPO_MIN(due_ms, members->stepped_ms + PULSE_MS);
    return TOPO_MIN(due_ms, TOPO_MIN(shed_due_ms(members), srv_presence_due_ms(members)));
}

bool srv_members_refresh(srv_members *members, srv_time now) {
    members->now = now;
    if (members->view.state != SRV_JOB_READY)
        return false;
    if (!members->stale)
        return true;
    srv_forget_status(members);
    srv_presence_doubt_closed(members);
    return srv_review(members);
}

static void log_losses(srv_members *members) {
    TOPO_LIST_FOREACH (link, &members->losses) {
        srv_loss *loss = TOPO_CONTAINER_OF(link, srv_loss, link);
        topo_log_field fields[] = {{"job", members->config.job}, {"host", loss->last->host->name}};
        if (!loss->logged)
            members->config.effects->log(members->config.user, TOPO_LOG_WARNING, "host lost",
                                         fields, TOPO_COUNT(fields));
        loss->logged = true;
    }
}

static void attend(srv_members *members) {
    members->wake_ms = SRV_NEVER;
    if (!has_job(members)) {
        srv_findings_free(&members->found);
        srv_sessions_end_jobless(members);
        /* Should the job be restored, it matters that hosts were lately turned away. */
        if (members->forgiven_ms && members->now.ms < members->forgiven_ms + SRV_RETURN_MS)
            srv_wake_at(members, members->forgiven_ms + SRV_RETURN_MS);
    } else if (srv_members_refresh(members, members->now)) {
        log_losses(members);
        srv_refusals_forget_admitted(members);
        srv_decide(members);
        srv_sessions_answer(members);
        size_t work = members->claim_count + members->job->devices.node_count;
        members->next_review_ms = members->now.ms + TOPO_MIN(work / HOSTS_PER_MS, MAX_PAUSE_MS);
    } else {
        srv_wake_at(members, members->now.ms + SRV_RETRY_MS);
        return;
    }
    srv_announce(members);
}

void srv_members_step(srv_members *members, srv_time now) {
    members->now = now;
    if (members->planned_ms != SRV_NEVER && now.ms > members->planned_ms + STALL_MS)
        srv_forgive(members);
    if (now.ms >= expiry_ms(members))
        srv_stir(members);
    if (now.ms >= shed_due_ms(members)) {
        topo_error error;
        srv_explain_offline(members, &error);
        srv_sessions_end(members, &error);
    }
    if (srv_sessions_need_sync(members))
        srv_sessions_sync(members);
    if (now.ms >= TOPO_MAX(members->wake_ms, members->next_review_ms))
        attend(members);
    if (now.ms >= srv_presence_due_ms(members))
        srv_presence_publish(members);
    members->stepped_ms = now.ms;
    members->planned_ms = TOPO_MAX(srv_members_due_ms(members), now.ms);
}
