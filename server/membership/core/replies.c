#include "server/membership/core/replies.h"

#include <stdlib.h>

#include "server/membership/core/orders.h"
#include "server/membership/core/reports.h"
#include "server/membership/core/status.h"
#include "server/membership/core/trouble.h"
#include "server/membership/core/worlds.h"
#include "topology/assign.h"

/* Hosts hear news no more often than this, for each session. Outside a run it is only a line for
 * people, and has the longer pause. */
#define NEWS_PAUSE_US 500
#define IDLE_NEWS_PAUSE_US 2000

#define MAX_ENDINGS 32

static uint64_t hash_text(uint64_t seed, const char *text) {
    return topo_hash(seed, text, strlen(text) + 1);
}

void srv_round_begin(srv_round *round, srv_members *members) {
    *round = (srv_round){.members = members, .news_due = members->now.ms >= members->next_news_ms};
}

void srv_round_end(srv_round *round) {
    srv_members *members = round->members;
    topo_arena_fini(&round->arena);
    uint64_t pause_us =
        srv_run_in_progress(&members->found.run) ? NEWS_PAUSE_US : IDLE_NEWS_PAUSE_US;
    if (round->news_sent)
        members->next_news_ms = members->now.ms + members->presence.session_count * pause_us / 1000;
    if (round->news_withheld)
        srv_wake_at(members, members->next_news_ms);
    if (round->failed)
        srv_wake_at(members, members->now.ms + SRV_RETRY_MS);
}

/* ---- What all are told ---- */

static int latest_first(const void *left, const void *right) {
    const srv_world *a = *(const srv_world *const *)left, *b = *(const srv_world *const *)right;
    if (a->changed_ms != b->changed_ms)
        return a->changed_ms > b->changed_ms ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static void add_endings(srv_round *round) {
    const srv_members *members = round->members;
    const srv_world **worlds =
        TOPO_ARENA_NEW(&round->arena, const srv_world *, members->world_count);
    Topod__V1__Ending **list = TOPO_ARENA_NEW(&round->arena, Topod__V1__Ending *, MAX_ENDINGS);
    Topod__V1__Ending *endings = TOPO_ARENA_NEW(&round->arena, Topod__V1__Ending, MAX_ENDINGS);
    if (round->arena.failed)
        return;
    size_t count = 0;
    SRV_FOREACH_WORLD (world, members) {
        if (world->record->run->attempt)
            worlds[count++] = world;
    }
    if (count > MAX_ENDINGS)
        qsort(worlds, count, sizeof *worlds, latest_first);
    for (size_t i = 0; i < count && i < MAX_ENDINGS; i++) {
        const srv_run *run = worlds[i]->record->run;
        bool may_go_on = run->state == SRV_RUN(RUNNING) || run->outcome == SRV_OUTCOME(ABANDONED);
        topod__v1__ending__init(list[round->common.n_endings++] = &endings[i]);
        endings[i].world = worlds[i]->number;
        endings[i].attempt_start_unix_ms = run->attempt_start_unix_ms - may_go_on;
        round->news = topo_hash(round->news, &endings[i].attempt_start_unix_ms, sizeof(int64_t));
    }
    round->common.endings = list;
}

static bool prepare(srv_round *round) {
    const srv_members *members = round->members;
    Topod__V1__JoinResponse *common = &round->common;
    if (round->news || round->arena.failed)
        return !round->arena.failed;
    topod__v1__join_response__init(common);
    common->readiness = srv_describe_readiness(members, &round->arena);
    add_endings(round);
    if (round->arena.failed)
        return false;
    const char *trouble = srv_store_trouble(members);
    common->store_trouble = trouble ? (char *)trouble : "";
    common->grace_period_ms = members->config.grace_period_ms;
    common->rank_count = members->job->layout.rank_count;
    common->node_count = members->job->devices.node_count;
    if (members->job->assignment && srv_is_assigned(members)) {
        common->warnings = members->job->warnings;
        common->n_warnings = members->job->warning_count;
    }
    round->news = hash_text(round->news, common->readiness->summary) | 1;
    return true;
}

/* ---- What one is told ---- */

typedef struct {
    srv_members *members;
    const srv_claim *claim;
    topo_arena arena;
    srv_order own;        /* in world 0, or as a spare */
    srv_order **replicas; /* in the other worlds */
    size_t replica_count;
} draft;

/* The job's ranks mean nothing while it runs on other hosts than they are on. */
static uint32_t rank_count_of(const draft *self) {
    const srv_members *members = self->members;
    return srv_has_ranks(members, self->claim) && !members->worlds[0]->detached
               ? topo_devices_ranks_on(&members->job->devices, self->claim->host)
               : 0;
}

static uint32_t rank_at(const draft *self, uint32_t local) {
    return topo_devices_at(&self->members->job->devices, (topo_seat){self->claim->host, local});
}

static bool add_replica(draft *self, srv_world *world) {
    for (size_t i = 0; i < self->replica_count; i++) {
        if (self->replicas[i]->run->replica + 1 == world->number)
            return true;
    }
    srv_order order;
    if (!srv_order_in(self->members, world, self->claim, &self->arena, &order))
        return false;
    srv_order *kept = topo_arena_copy(&self->arena, &order, sizeof order);
    if (!kept || !order.run ||
        !(kept->run = topo_arena_copy(&self->arena, order.run, sizeof *order.run)))
        return false;
    kept->run->replica = world->number - 1;
    self->replicas[self->replica_count++] = kept;
    return true;
}

/* Returns false if nothing should be said yet, or memory has run out. */
static bool make_orders(draft *self) {
    srv_members *members = self->members;
    const srv_claim_record *record = self->claim->record;
    uint32_t rank_count = rank_count_of(self),
             of_replicas = srv_is_independent(members) ? rank_count : 0;
    self->replicas = TOPO_ARENA_NEW(&self->arena, srv_order *, of_replicas + record->n_replicas);
    for (uint32_t local = 0; self->replicas && local < of_replicas; local++) {
        if (!add_replica(self, members->worlds[srv_world_of(members->job, rank_at(self, local))]))
            return false;
    }
    for (size_t i = 0; self->replicas && i < record->n_replicas; i++) {
        uint32_t number = record->replicas[i]->replica + 1;
        srv_world *world = number < members->world_count ? members->worlds[number] : NULL;
        if (world && (srv_world_is_in_flux(members, world) ||
                      (srv_claim_position(world, self->claim) < world->slot_count &&
                       !add_replica(self, world))))
            return false;
    }
    srv_world *whole = members->worlds[0];
    if (rank_count > of_replicas || srv_claim_position(whole, self->claim) < whole->slot_count)
        return srv_order_in(members, whole, self->claim, &self->arena, &self->own);
    return srv_order_spare(members, self->claim, &self->arena, &self->own);
}

/* Adds an order to the digests of what is urgent, and of what can wait. */
static void digest_order(const draft *self, const srv_order *order, uint64_t *urgent,
                         uint64_t *news) {
    const srv_run *run = order->run;
    /* A number may come to mean another revision, after a delete and a restore. */
    uint64_t content = order->step == SRV_STEP(RUN) ? 0 : self->members->view.digest;
    uint64_t facts[] = {order->revision,
                        content,
                        order->step,
                        order->attempt,
                        run->state,
                        run->attempt,
                        run->replica,
                        order->recorded != 0,
                        (uint64_t)run->attempt_start_unix_ms};
    *urgent = topo_hash(*urgent, facts, sizeof facts);
    for (size_t i = 0; i < order->n_peers; i++)
        *news = hash_text(*news, order->peers[i]->key);
}

/* Gives `order` the host's ranks in a world, or all of them for world 0. */
static void add_ranks(draft *self, srv_order *order, uint32_t world) {
    const topo_job *job = self->members->job;
    uint32_t count = rank_count_of(self);
    order->ranks = TOPO_ARENA_NEW(&self->arena, uint32_t, count);
    order->devices = TOPO_ARENA_NEW(&self->arena, char *, count);
    for (uint32_t local = 0; local < count && !self->arena.failed; local++) {
        char name[TOPO_MAX_NAME + 1];
        uint32_t rank = rank_at(self, local);
        if (world && srv_world_of(job, rank) != world)
            continue;
        order->ranks[order->n_ranks++] = rank;
        order->devices[order->n_devices++] =
            topo_arena_copy(&self->arena, name, topo_devices_name(&job->devices, rank, name));
    }
}

static bool send_reply(draft *self, const srv_round *round, const srv_session *session) {
    const srv_members *members = self->members;
    const srv_claim *claim = self->claim;
    srv_order *own = &self->own;
    add_ranks(self, own, 0);
    for (size_t i = 0; i < self->replica_count; i++)
        add_ranks(self, self->replicas[i], self->replicas[i]->run->replica + 1);
    topo_host listed;
    if (claim->host != SRV_NO_HOST)
        topo_devices_host(&members->job->devices, claim->host, &listed);
    Topod__V1__JoinResponse reply = round->common;
    reply.host = claim->host != SRV_NO_HOST ? listed.name : session->claim.host->name;
    reply.revision = own->revision;
    reply.ranks = own->ranks;
    reply.devices = own->devices;
    reply.n_ranks = reply.n_devices = own->n_ranks;
    reply.spare = (srv_is_assigned(members) || members->found.detached) && !own->n_ranks &&
                  !claim->detached && !self->replica_count;
    reply.node_rank = own->n_ranks ? claim->host : 0;
    reply.step = own->step;
    reply.attempt = own->attempt;
    reply.unix_ms = own->step == SRV_STEP(RUN) ? 0 : members->now.unix_ms;
    reply.run = own->run;
    reply.ticket = own->ticket;
    reply.recorded = own->recorded;
    reply.peers = own->peers;
    reply.n_peers = own->n_peers;
    reply.replicas = self->replicas;
    reply.n_replicas = self->replica_count;
    return !self->arena.failed && members->config.effects->send(session->stream, &reply);
}

static bool tell(draft *self, srv_round *round, srv_session *session) {
    const srv_members *members = self->members;
    if (!make_orders(self) || self->arena.failed || !prepare(round))
        return !self->arena.failed && !round->arena.failed;
    uint64_t order = *round->common.store_trouble != '\0', news = round->news;
    digest_order(self, &self->own, self->replica_count ? &news : &order, &news);
    for (size_t i = 0; i < self->replica_count; i++)
        digest_order(self, self->replicas[i], &order, &news);
    order |= 1;
    bool urgent = order != session->told_order || (members->found.ready && !session->told_ready);
    if (!urgent && (news == session->told_news || !round->news_due)) {
        round->news_withheld |= news != session->told_news;
        return true;
    }
    if (!send_reply(self, round, session))
        return false;
    round->news_sent |= !urgent;
    session->told_order = order;
    session->told_news = news;
    session->told_ready = members->found.ready;
    return true;
}

/* Whether it has told this daemon of an attempt that the store has yet to show. */
static bool is_ahead(const srv_members *members, const srv_session *session) {
    const srv_report *report;
    uint32_t world;
    for (size_t i = 0; (report = srv_report_at(&session->claim, i, &world)); i++) {
        if (srv_report_is_ahead(members, srv_record_of(members, world)->run, report))
            return true;
    }
    return false;
}

void srv_reply(srv_round *round, srv_session *session, const srv_claim *claim) {
    srv_members *members = round->members;
    /* The deal that is on its way to the store will say more. */
    if ((members->deciding && !srv_is_assigned(members)) || is_ahead(members, session))
        return;
    _Alignas(max_align_t) char block[2048];
    draft self = {.members = members, .claim = claim};
    topo_arena_init(&self.arena, block, sizeof block);
    round->failed |= !tell(&self, round, session);
    topo_arena_fini(&self.arena);
}

void srv_reply_dismissal(srv_members *members, srv_session *session, const char *why) {
    Topod__V1__JoinResponse reply = TOPOD__V1__JOIN_RESPONSE__INIT;
    reply.revision = members->view.revision;
    reply.host = session->claim.host->name;
    reply.step = SRV_STEP(WAIT);
    reply.dismissal = (char *)why;
    members->config.effects->send(session->stream, &reply);
}
