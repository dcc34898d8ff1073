#include "server/membership/session.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "server/access/audit.h"
#include "server/jobs/registry.h"
#include "server/membership/attempt.h"
#include "server/membership/copy.h"
#include "server/membership/review.h"
#include "server/membership/run.h"

/* Waiting hosts hear who else has come no more often than this, for each host on the replica. */
#define NEWS_PAUSE_US 500

static Topod__V1__WorkerReport no_report = TOPOD__V1__WORKER_REPORT__INIT;

static srv_membership *membership_of(const srv_session *session) {
    return session->stream->membership;
}

static void set_report(srv_session *session, Topod__V1__WorkerReport *report) {
    if (session->claim.report != &no_report)
        srv_copy_free(session->claim.report);
    session->claim.report = report;
}

void srv_session_free(srv_session *session) {
    if (!session)
        return;
    set_report(session, NULL);
    session->stream->session = NULL;
    srv_stream_unref(session->stream);
    free(session);
}

static void log_session(const srv_session *session, const char *message) {
    const srv_stream *stream = session->stream;
    topo_log_field fields[] = {
        {"job", stream->job},
        {"host", stream->host->name},
        {"caller", stream->caller},
        {"peer", stream->peer},

    };
    topo_log_fields(TOPO_LOG_DEBUG, message, fields, TOPO_COUNT(fields));
}

/* With no `error`, its stream has closed already. */
static void end(srv_session *session, const topo_error *error) {
    if (error)
        srv_stream_end(session->stream, error);
    if (session->room)
        srv_presence_remove(&session->room->presence, session);
    srv_session_free(session);
}

/* ---- Coming and going ---- */

void srv_session_explain_offline(const srv_membership *membership, topo_error *error) {
    if (membership->draining || !membership->jobs->storage->store)
        topo_error_set(error, TOPO_UNAVAILABLE, SRV_DRAINING_MESSAGE);
    else
        topo_error_set(error, TOPO_UNAVAILABLE, "no host can join here without the store: %s",
                       store_get_health(membership->jobs->storage->store)->reason);
}

static bool enter(srv_session *session, topo_error *error) {
    srv_membership *membership = membership_of(session);
    if (membership->draining || !membership->online) {
        srv_session_explain_offline(membership, error);
        return false;
    }
    const srv_registry *registry = membership->jobs->registry;
    if (!srv_registry_revision(registry, session->stream->job, 0, error))
        return false;
    srv_room *room = srv_room_open(membership, session->stream->job);
    if (!room || !srv_presence_add(&room->presence, session))
        return topo_fail(error, TOPO_UNAVAILABLE, "out of memory");
    session->room = room;
    session->claim.head_version = srv_registry_find(registry, room->name)->head_version;
    session->claim.serial = ++membership->last_serial;
    /* A step back of the clock must not make a newer stream look older. */
    int64_t unix_ms = topo_unix_ms();
    membership->last_join_unix_ms = TOPO_MAX(membership->last_join_unix_ms, unix_ms);
    session->claim.join_unix_ms = membership->last_join_unix_ms;
    return true;
}

static void on_synced(store_waiter *waiter, store_outcome outcome, const char *message) {
    srv_session *session = TOPO_CONTAINER_OF(waiter, srv_session, waiter);
    topo_error error;
    if (outcome != STORE_OK)
        topo_error_set(&error, TOPO_UNAVAILABLE, "cannot ask the store for the job: %s", message);
    if (outcome != STORE_OK || !enter(session, &error))
        end(session, &error);
}

/* Returns NULL if it has ended the stream instead. */
static srv_session *open_session(srv_stream *stream) {
    topo_error error;
    srv_session *session = calloc(1, sizeof *session);
    if (!session) {
        topo_error_set(&error, TOPO_UNAVAILABLE, "out of memory");
        srv_stream_end(stream, &error);
        return NULL;
    }
    session->stream = srv_stream_ref(stream);
    topod__store__v1__claim__init(&session->claim);
    session->claim.host = stream->host;
    session->claim.report = &no_report;
    if (enter(session, &error))
        return session;
    store_handle *store = stream->membership->jobs->storage->store;
    if (error.code == TOPO_NOT_FOUND && store_is_shared(store)) {
        store_sync(store, &session->waiter, on_synced);
        return session;
    }
    end(session, &error);
    return NULL;
}

/* Whether its workers have ended, and the run record has yet to say so. */
static bool has_last_word(const srv_session *session) {
    const Topod__V1__WorkerReport *report = session->claim.report;
    return srv_run_is_running(session->room->roster.run, report) &&
           (report->state == SRV_WORKERS(SUCCEEDED) || report->state == SRV_WORKERS(FAILED));
}

static void on_closed(srv_session *session) {
    if (!session->room) {
        store_sync_cancel(&session->waiter);
        end(session, NULL);
    } else if (!has_last_word(session)) {
        log_session(session, "host left");
        end(session, NULL);
    } else {
        session->claim.left = true;
        srv_presence_mark(&session->room->presence, session->page);
    }
}

void srv_session_hear(srv_stream *stream, Topod__V1__WorkerReport *report, bool closed) {
    if (!stream->opened) {
        stream->opened = true;
        stream->session = open_session(stream);
    }
    srv_session *session = stream->session;
    if (!session) {
        srv_copy_free(report);
        return;
    }
    if (report) {
        set_report(session, report);
        if (session->room)
            srv_presence_mark(&session->room->presence, session->page);
    }
    if (closed)
        on_closed(session);
}

/* `visit` may end its session. `claim` is NULL until the session's has come back from the store. */
static void each_session(srv_room *room,
                         void (*visit)(srv_session *session, const srv_claim *claim, void *context),
                         void *context) {
    for (size_t page = 0; page < room->presence.page_count; page++) {
        const srv_part *part = srv_presence_part(&room->presence, page);
        for (uint32_t slot = 0; slot < SRV_PART_SLOTS; slot++) {
            srv_session *session = room->presence.pages[page]->sessions[slot];
            const srv_claim *claim = part ? part->claims[slot] : NULL;
            if (session)
                visit(session,
                      claim && claim->record->serial == session->claim.serial ? claim : NULL,
                      context);
        }
    }
}

static void end_any(srv_session *session, const srv_claim *claim, void *error) {
    (void)claim;
    end(session, error);
}

void srv_sessions_end(srv_room *room, const topo_error *error) {
    each_session(room, end_any, (void *)error);
}

static void end_unclaimed(srv_session *session, const srv_claim *claim, void *error) {
    if (!claim)
        end(session, error);
}

void srv_sessions_turn_away(srv_room *room, const char *reason) {
    topo_error error;
    topo_error_set(&error, TOPO_UNAVAILABLE, "the store cannot take another host: %s", reason);
    each_session(room, end_unclaimed, &error);
}

/* ---- Answering ---- */

typedef struct {
    srv_room *room;
    topo_arena arena;
    Topod__V1__Readiness *readiness; /* made when the first reply needs it */
    uint64_t news;                   /* a digest of it */
    bool news_due, news_sent, news_withheld, failed;
} srv_round;

static bool prepare_news(srv_round *round) {
    if (round->readiness)
        return true;
    Topod__V1__Readiness *readiness = srv_describe_readiness(&round->room->roster, &round->arena);
    if (round->arena.failed)
        return false;
    round->readiness = readiness;
    round->news = topo_hash(0, readiness->summary, strlen(readiness->summary));
    return true;
}

static void add_ranks(Topod__V1__JoinResponse *reply, const topo_devices *devices, uint32_t seat,
                      topo_arena *arena) {
    reply->node_rank = seat;
    reply->n_ranks = reply->n_devices = topo_devices_ranks_on(devices, seat);
    reply->ranks = TOPO_ARENA_NEW(arena, uint32_t, reply->n_ranks);
    reply->devices = TOPO_ARENA_NEW(arena, char *, reply->n_ranks);
    for (uint32_t local = 0; local < reply->n_ranks && !arena->failed; local++) {
        char name[TOPO_MAX_NAME + 1];
        reply->ranks[local] = topo_devices_at(devices, (topo_seat){seat, local});
        reply->devices[local] =
            topo_arena_copy(arena, name, topo_devices_name(devices, reply->ranks[local], name));
    }
}

static bool send_reply(srv_round *round, srv_session *session, const srv_claim *claim,
                       srv_order order, uint64_t revision) {
    const srv_roster *roster = &round->room->roster;
    const topo_devices *devices = &roster->job->devices;
    _Alignas(max_align_t) char block[1024];
    topo_arena arena;
    topo_arena_init(&arena, block, sizeof block);
    Topod__V1__JoinResponse reply = TOPOD__V1__JOIN_RESPONSE__INIT;
    topo_host listed;
    if (claim->seat != SRV_NO_SEAT)
        topo_devices_host(devices, claim->seat, &listed);
    reply.host = claim->seat != SRV_NO_SEAT ? listed.name : session->claim.host->name;
    if (srv_roster_holds_ranks(roster, claim))
        add_ranks(&reply, devices, claim->seat, &arena);
    reply.revision = revision;
    reply.spare = srv_roster_assigned(roster) && !reply.n_ranks;
    reply.rank_count = roster->job->layout.rank_count;
    reply.node_count = devices->node_count;
    reply.readiness = round->readiness;
    reply.step = order.step;
    reply.attempt = order.attempt;
    reply.run = roster->run->run;
    bool sent = !arena.failed && srv_stream_send(session->stream, &reply);
    topo_arena_fini(&arena);
    return sent;
}

/* What a host must do reaches it at once, and so does readiness. Who is missing can wait. */
static bool tell(srv_round *round, srv_session *session, const srv_claim *claim) {
    srv_roster *roster = &round->room->roster;
    const Topod__V1__Run *run = roster->run->run;
    srv_order order = srv_run_order(roster, claim);
    /* The run or the deal that is on its way to the store will say more. */
    if (order.step == SRV_STEP(UNSPECIFIED) ||
        (round->room->deciding && !srv_roster_assigned(roster)))
        return true;
    bool running = order.step == SRV_STEP(RUN);
    uint64_t revision = running ? run->revision : round->room->snapshot->number;
    /* A number may come to mean another revision, after a delete and a restore. */
    uint64_t content = running ? 0 : round->room->snapshot->revision->digest;
    uint64_t facts[] = {revision, content, order.step, order.attempt, run->state, run->attempt};
    uint64_t digest = topo_hash(0, facts, sizeof facts) | 1;
    if (!prepare_news(round))
        return false;
    bool urgent = digest != session->told_order || (roster->found.ready && !session->told_ready);
    if (!urgent && round->news == session->told_news)
        return true;
    if (!urgent && !round->news_due) {
        round->news_withheld = true;
        return true;
    }
    if (!send_reply(round, session, claim, order, revision))
        return false;
    if (!session->told_order)
        log_session(session, "host joined");
    round->news_sent |= !urgent;
    session->told_order = digest;
    session->told_news = round->news;
    session->told_ready = roster->found.ready;
    return true;
}

static void refuse(srv_session *session, const srv_claim *claim) {
    topo_error error;
    srv_claim_explain(&session->room->roster, claim, &error);
    if (claim->verdict != SRV_CLAIM_SUPERSEDED) {
        const srv_stream *stream = session->stream;
        srv_audit(&(srv_audit_event){"join", stream->job, stream->caller, stream->peer}, &error);
        srv_presence_refuse(&session->room->presence, session->claim.host->name, error.message,
                            claim->verdict == SRV_CLAIM_TAKEN);
    }
    end(session, &error);
}

static void answer(srv_session *session, const srv_claim *claim, void *context) {
    srv_round *round = context;
    const srv_roster *roster = &round->room->roster;
    if (!claim)
        return;
    /* The run record has no use for the word of a spare, or for the same word twice. */
    bool heard =
        !srv_roster_holds_ranks(roster, claim) || srv_run_has_done(roster->run, claim->seat);
    if (claim->verdict != SRV_CLAIM_STANDS)
        refuse(session, claim);
    else if (!session->claim.left)
        round->failed |= !tell(round, session, claim);
    else if (heard || !has_last_word(session))
        end(session, NULL);
}

void srv_sessions_answer(srv_room *room, uint64_t now_ms) {
    srv_round round = {.room = room, .news_due = now_ms >= room->next_news_ms};
    each_session(room, answer, &round);
    topo_arena_fini(&round.arena);
    if (round.news_sent)
        room->next_news_ms = now_ms + room->presence.session_count * NEWS_PAUSE_US / 1000;
    if (round.news_withheld)
        srv_room_retry_at(room, room->next_news_ms);
    if (round.failed)
        srv_room_retry_at(room, now_ms + SRV_RETRY_MS);
}
