#include "server/membership/core/sessions.h"

#include <stdlib.h>

#include "rpc/copy.h"
#include "server/membership/core/admission.h"
#include "server/membership/core/presence.h"
#include "server/membership/core/refusals.h"
#include "server/membership/core/replies.h"
#include "server/membership/core/reports.h"
#include "server/membership/core/worlds.h"

#define SESSION_AT(at) TOPO_CONTAINER_OF(at, srv_session, link)

static void end(srv_members *members, srv_session *session, const topo_error *error, bool refused) {
    if (session->stage == SRV_SESSION_PUBLISHED)
        srv_presence_remove(members, session);
    topo_list_remove(&session->link);
    members->config.effects->end(session->stream, session->claim.left ? NULL : error, refused);
    rpc_copy_free(session->reports);
    free(session);
}

/* ---- Coming and going ---- */

void srv_explain_offline(const srv_members *members, topo_error *error) {
    const char *reason = members->troubles[SRV_TROUBLE_OFFLINE];
    topo_error_set(error, TOPO_UNAVAILABLE, "no host can join here without the store: %s",
                   reason ? reason : "it is not open");
}

static bool publish(srv_members *members, srv_session *session) {
    session->claim.head_version = members->view.head_version;
    if (!srv_presence_add(members, session))
        return false;
    topo_list_remove(&session->link);
    session->stage = SRV_SESSION_PUBLISHED;
    return true;
}

void srv_members_report(srv_members *members, srv_session *session,
                        Topod__V1__JoinRequest *reports) {
    rpc_copy_free(session->reports);
    session->reports = reports;
    session->claim.report =
        reports && reports->report ? reports->report : (srv_report *)&srv_no_report;
    session->claim.replicas = reports ? reports->replicas : NULL;
    session->claim.n_replicas = reports ? reports->n_replicas : 0;
    if (session->stage == SRV_SESSION_PUBLISHED)
        srv_presence_mark(members, session->page);
}

srv_session *srv_members_join(srv_members *members, void *stream, const Topod__V1__Host *host,
                              Topod__V1__JoinRequest *reports, srv_time now, topo_error *error) {
    members->now = now;
    srv_session *session = members->online ? calloc(1, sizeof *session) : NULL;
    if (!session) {
        rpc_copy_free(reports);
        if (members->online)
            topo_error_set(error, TOPO_UNAVAILABLE, "out of memory");
        else
            srv_explain_offline(members, error);
        return NULL;
    }
    session->stream = stream;
    topod__store__v1__claim__init(&session->claim);
    session->claim.host = (Topod__V1__Host *)host;
    session->claim.serial = ++members->last_serial;
    /* A step back of the clock must not make a newer stream look older. */
    members->last_join_unix_ms = TOPO_MAX(members->last_join_unix_ms, now.unix_ms);
    session->claim.join_unix_ms = members->last_join_unix_ms;
    srv_members_report(members, session, reports);
    session->claim.rejoined = session->claim.report->attempt || session->claim.n_replicas;
    topo_list_append(&members->doubted, &session->link);
    if (members->view.state == SRV_JOB_READY && !srv_claim_is_doubtful(members, &session->claim))
        publish(members, session);
    return session;
}

void srv_members_leave(srv_members *members, srv_session *session, bool silent) {
    bool last_word = members->job && srv_has_last_word(members, &session->claim);
    session->claim.left = true;
    if (last_word && session->stage != SRV_SESSION_PUBLISHED)
        publish(members, session);
    if (session->stage == SRV_SESSION_PUBLISHED && (!silent || last_word))
        srv_presence_mark(members, session->page);
    else
        end(members, session, NULL, false);
}

/* ---- Catching up with the store ---- */

bool srv_sessions_need_sync(const srv_members *members) {
    return members->online && !members->syncing && !topo_list_empty(&members->doubted) &&
           SESSION_AT(members->doubted.prev)->stage == SRV_SESSION_DOUBTED;
}

void srv_sessions_sync(srv_members *members) {
    TOPO_LIST_FOREACH (link, &members->doubted) {
        if (SESSION_AT(link)->stage == SRV_SESSION_DOUBTED)
            SESSION_AT(link)->stage = SRV_SESSION_SYNCING;
    }
    members->syncing = true;
    if (members->config.shared_store)
        members->config.effects->sync(members->config.user);
    else
        srv_members_synced(members, NULL);
}

void srv_members_synced(srv_members *members, const topo_error *error) {
    members->syncing = false;
    TOPO_LIST_FOREACH (link, &members->doubted) {
        srv_session *session = SESSION_AT(link);
        if (session->stage == SRV_SESSION_SYNCING && error)
            end(members, session, error, false);
        else if (session->stage == SRV_SESSION_SYNCING)
            session->stage = SRV_SESSION_SYNCED;
    }
    srv_stir(members);
}

/* ---- All of them ---- */

/* It may end its session. `claim` is NULL until the session's has come back from the store. */
typedef void visitor(srv_members *members, srv_session *session, const srv_claim *claim,
                     void *context);

static void each_published(srv_members *members, visitor *visit, void *context) {
    for (size_t page = SRV_FIRST_SESSION_PAGE; page < members->presence.page_count; page++) {
        const srv_part *part = srv_presence_part(members, page);
        for (uint32_t slot = 0; slot < SRV_PART_SLOTS; slot++) {
            srv_session *session = members->presence.pages[page]->sessions[slot];
            const srv_claim *claim = part ? part->claims[slot] : NULL;
            if (session)
                visit(members, session,
                      claim && claim->record->serial == session->claim.serial ? claim : NULL,
                      context);
        }
    }
}

static void end_any(srv_members *members, srv_session *session, const srv_claim *claim,
                    void *error) {
    (void)claim;
    end(members, session, error, false);
}

void srv_sessions_end(srv_members *members, const topo_error *error) {
    each_published(members, end_any, (void *)error);
    TOPO_LIST_FOREACH (link, &members->doubted)
        end(members, SESSION_AT(link), error, false);
}

static void end_unclaimed(srv_members *members, srv_session *session, const srv_claim *claim,
                          void *error) {
    if (!claim && !session->claim.left)
        end(members, session, error, false);
}

void srv_sessions_turn_away(srv_members *members, const char *reason) {
    topo_error error;
    topo_error_set(&error, TOPO_UNAVAILABLE, "the store cannot take another host: %s", reason);
    each_published(members, end_unclaimed, &error);
}

/* Only a delete stops a host that has been admitted. A store that has lost the job may get it back.
 */
static void end_jobless(srv_members *members, srv_session *session, const srv_claim *claim,
                        void *context) {
    (void)claim;
    (void)context;
    bool admitted = session->claim.rejoined || session->stage == SRV_SESSION_PUBLISHED;
    bool deleted = members->view.state == SRV_JOB_DELETED;
    const srv_report *report;
    uint32_t world;
    /* One that did not see the job go may be of a later job than the one that was deleted. */
    bool saw_it = session->stage == SRV_SESSION_PUBLISHED;
    for (size_t i = 0; !saw_it && (report = srv_report_at(&session->claim, i, &world)); i++)
        deleted &= !report->ticket || report->ticket->run->revision <= members->view.revision;
    topo_error error;
    if (deleted && admitted)
        topo_error_set(&error, TOPO_NOT_FOUND, "job %s was deleted", members->config.job);
    else if (admitted)
        topo_error_set(&error, TOPO_UNAVAILABLE,
                       "the store has lost job %s, which was not deleted; restore or apply it",
                       members->config.job);
    else
        topo_error_set(&error, TOPO_NOT_FOUND, "there is no job %s", members->config.job);
    if (error.code == TOPO_UNAVAILABLE)
        members->forgiven_ms = members->now.ms;
    end(members, session, &error, false);
}

void srv_sessions_end_jobless(srv_members *members) {
    each_published(members, end_jobless, NULL);
    TOPO_LIST_FOREACH (link, &members->doubted) {
        if (SESSION_AT(link)->stage == SRV_SESSION_SYNCED)
            end_jobless(members, SESSION_AT(link), NULL, NULL);
    }
}

/* ---- Answering ---- */

static void refuse(srv_members *members, srv_session *session, const srv_claim *claim) {
    topo_error error;
    bool dismissed = srv_claim_explain(members, claim, &error);
    bool refused = error.code != TOPO_ABORTED && error.code != TOPO_UNAVAILABLE;
    if (dismissed && (session->told_order || session->claim.rejoined))
        srv_reply_dismissal(members, session, error.message);
    if (refused)
        srv_refusals_add(members, session->claim.host->name, error.message,
                         claim->verdict == SRV_CLAIM_TAKEN);
    end(members, session, &error, refused);
}

/* Whether the store has shown that a session has left, and has acted on its last report. */
static bool has_been_heard(const srv_members *members, const srv_claim *claim) {
    if (!claim->record->left)
        return false;
    if (claim->verdict != SRV_CLAIM_STANDS)
        return true;
    const srv_report *report;
    uint32_t number;
    for (size_t i = 0; (report = srv_report_at(claim->record, i, &number)); i++) {
        const srv_world *world = number < members->world_count ? members->worlds[number] : NULL;
        if (world && world->ticket)
            return false;
        uint32_t position = world ? srv_claim_position(world, claim) : 0;
        if (world && position < world->slot_count && !world->slots[position].done &&
            srv_report_is_running(world->record->run, report) &&
            (report->state == SRV_WORKERS(SUCCEEDED) || report->state == SRV_WORKERS(FAILED)))
            return false;
    }
    return true;
}

static void answer(srv_members *members, srv_session *session, const srv_claim *claim,
                   void *round) {
    if (!claim)
        return;
    if (session->claim.left) {
        if (has_been_heard(members, claim))
            end(members, session, NULL, false);
    } else if (claim->verdict != SRV_CLAIM_STANDS) {
        refuse(members, session, claim);
    } else {
        srv_reply(round, session, claim);
    }
}

void srv_sessions_answer(srv_members *members) {
    srv_round round;
    srv_round_begin(&round, members);
    each_published(members, answer, &round);
    srv_round_end(&round);
    TOPO_LIST_FOREACH (link, &members->doubted) {
        srv_session *session = SESSION_AT(link);
        if (session->stage != SRV_SESSION_SYNCED)
            continue;
        srv_claim claim = srv_claim_foresee(members, &session->claim);
        if (claim.verdict != SRV_CLAIM_STANDS)
            refuse(members, session, &claim);
        else if (!publish(members, session))
            srv_wake_at(members, members->now.ms + SRV_RETRY_MS);
    }
}
