#include "server/membership/room.h"

#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/jobs/registry.h"
#include "server/membership/decide.h"
#include "server/membership/session.h"
#include "server/membership/watch.h"

/* A room waits this many times the length of its last turn, but no longer than the second. */
#define PAUSE_FACTOR 30
#define MAX_PAUSE_MS 2000

/* A timer that is this late means that the daemon was not running, and so could hear no host. */
#define STALL_MS 2000

/* A replica that has lost a shared store sends its hosts to the others, which will soon miss them.
 * It first waits this long, or a quarter of the grace period, as the loss may be brief. */
#define SHED_AFTER_MS 2000

static void on_timer(uv_timer_t *timer);

static store_handle *store_of(const srv_room *room) {
    return room->membership->jobs->storage->store;
}

static bool job_exists(const srv_room *room) {
    return srv_registry_find(room->membership->jobs->registry, room->name) != NULL;
}

srv_room *srv_room_open(srv_membership *membership, const char *job) {
    srv_room *room = topo_map_gets(&membership->rooms, job);
    if (room || !(room = calloc(1, sizeof *room)))
        return room;
    char *name = stpcpy(room->run_key, SRV_RUN_PREFIX);
    memcpy(name, job, strnlen(job, SRV_JOB_NAME_MAX));
    if (!topo_map_puts(&membership->rooms, name, room)) {
        free(room);
        return NULL;
    }
    room->membership = membership;
    room->name = name;
    room->planned_ms = room->retry_ms = room->sync_started_ms = SRV_NEVER;
    srv_roster_init(&room->roster, membership->options.grace_period_ms, topo_monotonic_ms());
    srv_presence_init(&room->presence, room);
    uv_timer_init(&membership->jobs->runtime->uv, &room->timer);
    uv_unref((uv_handle_t *)&room->timer);
    srv_room_wake(room);
    return room;
}

static void on_closed(uv_handle_t *timer) {
    free(TOPO_CONTAINER_OF(timer, srv_room, timer));
}

void srv_room_free(srv_room *room) {
    srv_presence_fini(&room->presence);
    srv_roster_fini(&room->roster);
    srv_snapshot_unref(room->snapshot);
    topo_arena_fini(&room->run_arena);
    srv_room_forget_status(room);
    uv_close((uv_handle_t *)&room->timer, on_closed);
}

void srv_room_forget_status(srv_room *room) {
    topo_arena_fini(&room->status_arena);
    room->status = NULL;
}

bool srv_room_refresh(srv_room *room) {
    srv_snapshot *newest = srv_registry_newest(room->membership->jobs->registry, room->name);
    if (!newest)
        return false;
    uint64_t now_ms = topo_monotonic_ms();
    if (newest != room->snapshot) {
        if (!srv_roster_set_job(&room->roster, newest->job, now_ms))
            return false;
        srv_snapshot_unref(room->snapshot);
        room->snapshot = srv_snapshot_ref(newest);
    }
    if (!room->roster.stale)
        return true;
    srv_room_forget_status(room);
    srv_presence_doubt_closed(&room->presence);
    return srv_roster_review(&room->roster, now_ms, room->known_ms);
}

srv_room *srv_room_current(srv_membership *membership, const char *job, topo_error *error) {
    if (!srv_registry_revision(membership->jobs->registry, job, 0, error))
        return NULL;
    srv_room *room = srv_room_open(membership, job);
    if (room && srv_room_refresh(room))
        return room;
    topo_error_set(error, TOPO_UNAVAILABLE, "job %s is being loaded; try again", job);
    return NULL;
}

/* ---- When things are due ---- */

static uint64_t shed_due_ms(const srv_room *room) {
    const srv_membership *membership = room->membership;
    if (membership->online || !room->presence.session_count || !store_is_shared(store_of(room)))
        return SRV_NEVER;
    return membership->offline_since_ms +
           TOPO_MIN(SHED_AFTER_MS, membership->options.grace_period_ms / 4);
}

static uint64_t sync_due_ms(const srv_room *room) {
    if (!room->membership->online || room->roster.stale || room->sync_started_ms != SRV_NEVER)
        return SRV_NEVER;
    return room->roster.found.deadline_ms;
}

static uint64_t turn_due_ms(const srv_room *room) {
    return room->woken ? room->next_turn_ms : TOPO_MAX(room->retry_ms, room->next_turn_ms);
}

void srv_room_schedule(srv_room *room) {
    if (room->membership->draining || !store_of(room))
        return;
    uint64_t now_ms = topo_monotonic_ms();
    uint64_t due_ms = TOPO_MIN(TOPO_MIN(shed_due_ms(room), sync_due_ms(room)),
                               TOPO_MIN(turn_due_ms(room), srv_presence_due_ms(&room->presence)));
    if (due_ms >= room->planned_ms)
        return;
    room->planned_ms = TOPO_MAX(due_ms, now_ms);
    /* libuv would run a timer of 0 that is started from a timer before it polls again. */
    uv_timer_start(&room->timer, on_timer, TOPO_MAX(room->planned_ms - now_ms, 1), 0);
}

void srv_room_wake(srv_room *room) {
    room->woken = true;
    srv_room_schedule(room);
}

void srv_room_retry_at(srv_room *room, uint64_t when_ms) {
    room->retry_ms = TOPO_MIN(room->retry_ms, when_ms);
    srv_room_schedule(room);
}

/* ---- Doing them ---- */

/* A grace period ends only by what the store says after its end, however far this replica lags. */
static void on_synced(store_waiter *waiter, store_outcome outcome, const char *message) {
    (void)message;
    srv_room *room = TOPO_CONTAINER_OF(waiter, srv_room, waiter);
    if (outcome == STORE_OK)
        room->known_ms = room->sync_started_ms;
    else
        srv_roster_forgive(&room->roster, topo_monotonic_ms());
    room->sync_started_ms = SRV_NEVER;
    room->roster.stale = true;
    srv_room_wake(room);
}

static void log_losses(srv_room *room) {
    TOPO_LIST_FOREACH (link, &room->roster.losses) {
        srv_loss *loss = TOPO_CONTAINER_OF(link, srv_loss, link);
        topo_log_field fields[] = {{"job", room->name}, {"host", loss->host->name}};
        if (!loss->logged)
            topo_log_fields(TOPO_LOG_WARNING, "host lost", fields, TOPO_COUNT(fields));
        loss->logged = true;
    }
}

static uint64_t cpu_time_us(void) {
    struct timespec time = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

void srv_room_clear(srv_room *room) {
    topo_error error;
    topo_error_set(&error, TOPO_NOT_FOUND, "job %s was deleted", room->name);
    srv_sessions_end(room, &error);
    srv_presence_forget_refusals(&room->presence);
    const srv_job *job = srv_registry_find_name(room->membership->jobs->registry, room->name);
    srv_roster_clear(&room->roster, job ? job->head_version : 0);
    if (job && !srv_watch_announce_deleted(room, job->head->last_revision))
        srv_room_retry_at(room, topo_monotonic_ms() + SRV_RETRY_MS);
}

static void take_turn(srv_room *room, uint64_t now_ms) {
    uint64_t started_us = cpu_time_us();
    room->woken = false;
    room->retry_ms = SRV_NEVER;
    if (!job_exists(room)) {
        srv_room_clear(room);
        return;
    }
    if (!srv_room_refresh(room)) {
        srv_room_retry_at(room, now_ms + SRV_RETRY_MS);
        return;
    }
    log_losses(room);
    srv_presence_forget_admitted(&room->presence);
    srv_decide(room, now_ms);
    srv_sessions_answer(room, now_ms);
    if (!srv_watch_announce(room))
        srv_room_retry_at(room, now_ms + SRV_RETRY_MS);
    uint64_t pause_ms = (cpu_time_us() - started_us) * PAUSE_FACTOR / 1000;
    room->next_turn_ms = now_ms + TOPO_MIN(pause_ms, MAX_PAUSE_MS);
}

static bool is_vacant(const srv_room *room) {
    return !job_exists(room) && !room->roster.parts.count && !room->run_version &&
           turn_due_ms(room) == SRV_NEVER && !room->deciding &&
           room->sync_started_ms == SRV_NEVER && srv_presence_is_idle(&room->presence);
}

static void on_timer(uv_timer_t *timer) {
    srv_room *room = TOPO_CONTAINER_OF(timer, srv_room, timer);
    if (room->membership->draining)
        return;
    uint64_t now_ms = topo_monotonic_ms();
    if (now_ms > room->planned_ms + STALL_MS) {
        srv_roster_forgive(&room->roster, now_ms);
        room->woken = true;
    }
    room->planned_ms = SRV_NEVER;
    if (now_ms >= shed_due_ms(room)) {
        topo_error error;
        srv_session_explain_offline(room->membership, &error);
        srv_sessions_end(room, &error);
    }
    if (now_ms >= turn_due_ms(room))
        take_turn(room, now_ms);
    if (now_ms >= srv_presence_due_ms(&room->presence))
        srv_presence_publish(&room->presence, now_ms);
    if (now_ms >= sync_due_ms(room)) {
        room->sync_started_ms = now_ms;
        store_sync(store_of(room), &room->waiter, on_synced);
    }
    if (!is_vacant(room)) {
        srv_room_schedule(room);
        return;
    }
    topo_map_removes(&room->membership->rooms, room->name);
    srv_room_free(room);
}
