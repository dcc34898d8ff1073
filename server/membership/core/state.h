/* The state of the machine in members.h, which the files of this folder share. */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "server/membership/core/members.h"

#define SRV_NO_HOST UINT32_MAX

/* The claims in one presence record. It is part of the stored format. */
#define SRV_PART_SLOTS 128u

#define SRV_MAX_REFUSALS 100

/* How long to wait after the store or malloc has failed. */
#define SRV_RETRY_MS 500

/* A launcher that is alive and can reach a daemon finds it within this. */
#define SRV_RETURN_MS 10000

/* ---- Hosts ---- */

typedef enum {
    SRV_CLAIM_NEW, /* not judged yet */
    SRV_CLAIM_STANDS,
    SRV_CLAIM_MISFIT,      /* for the job */
    SRV_CLAIM_FINGERPRINT, /* it differs from the rival's */
    SRV_CLAIM_TAKEN,       /* the rival is another process for the same host */
    SRV_CLAIM_SUPERSEDED,
} srv_verdict;

/* A Join stream of any daemon, as the store shows it. */
typedef struct srv_claim {
    topo_list link;
    const srv_claim_record *record; /* it has a host and a report */
    uint64_t seen_ms;               /* when it first came from the store */
    bool resolved, fits;            /* for the present job */
    uint32_t host;                  /* its number in the job, or SRV_NO_HOST */
    bool yields; /* its stream is probably gone, so it stands only where no other claim does */
    /* What the last review found. */
    srv_verdict verdict;
    const struct srv_claim *rival;
    bool standing_by; /* it has been a spare of the run in progress */
    bool detached;    /* it has a part in a world that is */
} srv_claim;

/* One presence record. */
typedef struct {
    uint64_t version;
    const srv_presence_record *record;
    topo_arena arena;
    srv_claim *claims[SRV_PART_SLOTS];
    char key[];
} srv_part;

/* A host with ranks that was present, and went without having finished. */
typedef struct {
    topo_list link;
    uint64_t since_ms;
    srv_claim_record *last; /* a copy of its last claim */
    bool silent;            /* it closed nothing, so it may only be cut off */
    bool in_run;            /* it was part of the run in progress */
    bool logged;
} srv_loss;

typedef enum {
    SRV_HOST_PRESENT,
    SRV_HOST_MISSING,
    SRV_HOST_UNKNOWN,
    SRV_HOST_DONE,
    SRV_HOST_STATE_COUNT,
} srv_host_state;

/* One of the job's hosts. */
typedef struct {
    srv_claim *claim; /* the one that stands */
    srv_loss *loss;
    srv_host_state state; /* if it has ranks */
} srv_host;

/* ---- Runs ---- */

/* One host's part in a world, as the last review found it. */
typedef struct {
    uint32_t host;            /* SRV_NO_HOST in a world that is detached */
    srv_claim *claim;         /* NULL if it is not here */
    const srv_report *report; /* about this world; empty if there is none */
    const srv_loss *loss;     /* or NULL */
    bool done;                /* the store has it that its workers succeeded */
    bool overdue;             /* it has been waited for long enough, which is until: */
    uint64_t deadline_ms;
} srv_slot;

/* The ranks that start and stop together: those of the whole job, which is world 0, or those of
 * independent replica N, which is world N + 1. */
typedef struct {
    uint32_t number;
    const srv_run_record *record; /* never NULL */
    uint64_t version;             /* of that in the store; 0 if it has none */
    topo_arena arena;             /* that it lies in */
    uint64_t changed_ms;          /* when its attempt or state last did */
    bool changing;                /* this daemon has asked the store to change its state */

    /* In the present job. A world that it does not have has no ranks. */
    uint32_t rank_count, host_count;
    uint32_t *hosts; /* by their first ranks; NULL in world 0, which has all in order */
    bool digested;
    uint64_t layout, assignment;

    /* Since when each of these has held, or SRV_NEVER. */
    uint64_t unattended_ms; /* its run is in progress, and none of its hosts is here */
    uint64_t failing_ms;    /* workers have failed, but only for the loss of their peers */
    uint64_t gap_ms;        /* it is detached, and some host is not here */
    uint64_t reprieve_ms;   /* no host of it is overdue before this */

    /* What the last review found. */
    const srv_ticket *ticket; /* of an attempt that the store has yet to hear of, or NULL */
    bool detached;            /* its attempt runs on other hosts than the job now gives it */
    bool held;                /* its hosts' silence says nothing about them */
    bool returned;            /* it was abandoned, and a host is back with its workers */
    srv_slot *slots;
    uint32_t slot_count, absent, working; /* `working`: here, and not done */
    char key[];
} srv_world;

/* ---- This daemon's own streams ---- */

struct srv_session {
    void *stream;
    srv_claim_record claim;
    Topod__V1__JoinRequest *reports; /* that `claim` points into, or NULL */
    enum {
        SRV_SESSION_DOUBTED, /* it looks as if it will be refused, and is not published */
        SRV_SESSION_SYNCING, /* the store is being asked whether that is still so */
        SRV_SESSION_SYNCED,
        SRV_SESSION_PUBLISHED,
    } stage;
    topo_list link;                 /* until it is published */
    size_t page;                    /* once it is */
    uint64_t told_order, told_news; /* digests of the last reply; 0 before the first */
    bool told_ready;
};

/* What goes into one presence record. */
typedef struct {
    srv_session *sessions[SRV_PART_SLOTS];
    uint32_t count;
    bool marked, sent; /* `sent`: it is in the write under way */
    char key[];
} srv_page;

typedef struct {
    srv_page **pages;
    size_t page_count;
    size_t first_with_room; /* no earlier page has a free slot */
    size_t last_sent;
    size_t session_count, marked_count;
    uint64_t next_write_ms;
    uint64_t started_ms; /* of the write under way; SRV_NEVER without one */
    bool puts;           /* that write does more than delete */
    bool probing;        /* the page for that has a record */

    Topod__V1__Refusal *refusals[SRV_MAX_REFUSALS]; /* oldest first, one for each host */
    size_t refusal_count;
    uint64_t refusals_due_ms; /* SRV_NEVER if they are published as they are */
    uint64_t refusals_marked_ms, refusals_pause_ms;
} srv_presence;

/* ---- The whole ---- */

/* What a review found. It lasts until the machine is stale. */
typedef struct {
    topo_arena arena;
    topo_map unlisted;       /* by name: the standing claims of hosts that the job does not list */
    const srv_claim *first;  /* it sets the fingerprint */
    uint64_t fingerprint;    /* a digest of that, or 0; it may be read when stale */
    size_t standing, of_run; /* claims: all that stand, and those of the job's latest run */
    srv_claim **spares;      /* those that stand and have no rank: all, until ranks are dealt */
    size_t spare_count;
    uint32_t fit_spares, standing_by, newcomers; /* of those that could take ranks */
    uint64_t spare_devices;                      /* that those have */
    uint32_t hosts[SRV_HOST_STATE_COUNT];        /* with ranks, in each state */
    uint32_t present_ranks;
    bool ready;
    srv_run run;            /* the job's own, or the sum of its replicas' */
    uint64_t first_attempt; /* of that */
    srv_run **replicas;     /* the run of each that is independent */
    size_t replica_count;
    bool attended;                 /* some host of a run in progress is here */
    bool held, detached, returned; /* some world is */
    /* An attempt that the store has lost would have shown itself by now. Until then no ranks are
     * dealt and no attempt starts, as that would end it. */
    bool listened;
    bool hears;           /* a heartbeat has lately come to this daemon */
    uint64_t hearing_ms;  /* when the first came that still stands: since then, others could have */
    uint64_t rejoined_ms; /* when the first came that had been with a daemon before; or 0 */
    uint64_t deadline_ms; /* the next time at which a host is judged, or SRV_NEVER */
    uint64_t timer_ms;    /* the next time at which anything else changes, or SRV_NEVER */
} srv_findings;

/* What can hold hosts up. */
typedef enum {
    SRV_TROUBLE_OFFLINE,   /* why the store cannot be used */
    SRV_TROUBLE_PRESENCE,  /* why it refused the last presence records */
    SRV_TROUBLE_DECISION,  /* or the last decision */
    SRV_TROUBLE_PLACEMENT, /* why spares get no ranks */
    SRV_TROUBLE_COUNT
} srv_trouble;

struct srv_members {
    srv_members_config config;
    srv_time now;

    srv_job_view view;
    const topo_job *job;      /* the last that was ready, or NULL */
    topo_arena job_arena;     /* for what is worked out from it */
    srv_host *hosts;          /* one for each of its hosts */
    uint64_t deleted_version; /* claims with an older head_version are of a deleted job */
    srv_world **worlds;       /* by number; NULL where there is neither a run nor a rank */
    uint32_t world_count;

    topo_map parts;   /* by key */
    topo_list claims; /* in the order in which they reached the store */
    size_t claim_count;
    topo_list losses;

    srv_presence presence;
    topo_list doubted; /* sessions */
    uint64_t last_serial;
    int64_t last_join_unix_ms;

    bool online;                       /* the store can be used */
    uint64_t offline_ms;               /* when it was last found not to be; 0 if never */
    char *troubles[SRV_TROUBLE_COUNT]; /* from malloc, or NULL */
    uint64_t lease;
    uint64_t known_ms; /* at this time the store took writes, and had nothing that is not here */

    uint64_t forgiven_ms; /* no grace period starts before this */
    uint64_t unknown_until_ms;
    uint64_t job_changed_ms;
    /* Since when each of these has held, or SRV_NEVER. */
    uint64_t empty_ms;    /* no claim stands */
    uint64_t enough_ms;   /* spares could stand in for every absent host */
    uint64_t growable_ms; /* spares could make a job that has shrunk grow */

    srv_findings found;
    bool stale;
    bool syncing, deciding; /* the store has yet to answer a sync, or a decision */

    /* A large job's status is costly, so it is kept until something changes. */
    Topod__V1__GetStatusResponse *status;
    topo_arena status_arena;

    uint64_t wake_ms;                /* when hosts next need attention, or SRV_NEVER */
    uint64_t next_review_ms;         /* but they get none before this */
    uint64_t stepped_ms, planned_ms; /* when the last step was, and when it wanted the next */
    uint64_t next_news_ms;           /* before this, hosts are not told what can wait */
    uint64_t next_decision_ms;
    uint64_t announced; /* a digest of what the watchers were last told; 0 for nothing */
};

/* Asks for a step at `when_ms` at the latest. */
static inline void srv_wake_at(srv_members *members, uint64_t when_ms) {
    members->wake_ms = TOPO_MIN(members->wake_ms, when_ms);
}

/* Something has changed that needs a review. */
static inline void srv_stir(srv_members *members) {
    members->stale = true;
    srv_wake_at(members, 0);
}

/* Hosts could not have reached this daemon until now, so every grace period starts again. */
static inline void srv_forgive(srv_members *members) {
    members->forgiven_ms = members->now.ms;
    /* Where claims are known, those who are not among them are known to be missing. */
    if (!members->claim_count)
        members->unknown_until_ms = members->now.ms + members->config.grace_period_ms;
    srv_stir(members);
}

/* The wall clock's time at `past_ms`. */
static inline int64_t srv_unix_ms_at(const srv_members *members, uint64_t past_ms) {
    return members->now.unix_ms - (int64_t)(members->now.ms - past_ms);
}

/* When a wait for hosts ends that began at `since_ms`, which may be SRV_NEVER. */
static inline uint64_t srv_wait_end(const srv_members *members, uint64_t since_ms,
                                    uint64_t wait_ms) {
    return since_ms == SRV_NEVER ? SRV_NEVER : TOPO_MAX(since_ms, members->forgiven_ms) + wait_ms;
}

/* Whether `when_ms` has come. If not, there is a review when it does. */
static inline bool srv_has_come(srv_members *members, uint64_t when_ms) {
    if (when_ms > members->now.ms)
        members->found.timer_ms = TOPO_MIN(members->found.timer_ms, when_ms);
    return when_ms <= members->now.ms;
}

/* The same for the end of a wait for hosts. It counts only once the store has shown that they
 * could have come, and that no other daemon has heard from them. */
static inline bool srv_has_expired(srv_members *members, uint64_t when_ms) {
    uint64_t known_ms = members->config.shared_store ? members->known_ms : members->now.ms;
    if (when_ms > known_ms)
        members->found.deadline_ms = TOPO_MIN(members->found.deadline_ms, when_ms);
    return when_ms <= known_ms;
}

/* Starts `*since_ms` when `holds` becomes true, and stops it when it no longer is. */
static inline void srv_track(const srv_members *members, uint64_t *since_ms, bool holds) {
    *since_ms = holds ? TOPO_MIN(*since_ms, members->now.ms) : SRV_NEVER;
}

/* Whether every rank has a host. */
static inline bool srv_is_assigned(const srv_members *members) {
    return members->job->devices.node_count > 0;
}

static inline bool srv_has_ranks(const srv_members *members, const srv_claim *claim) {
    return claim->host < members->job->devices.node_count;
}

static inline bool srv_is_independent(const srv_members *members) {
    return members->job->spec->independent_replicas;
}

#define SRV_CLAIM_AT(at) TOPO_CONTAINER_OF(at, srv_claim, link)

// NOLINTBEGIN(bugprone-macro-parentheses): `world` is a declarator
#define SRV_FOREACH_WORLD(world, members)                                                          \
    for (srv_world *world = srv_world_after(members, NULL); world;                                 \
         world = srv_world_after(members, world))
// NOLINTEND(bugprone-macro-parentheses)

static inline srv_world *srv_world_after(const srv_members *members, const srv_world *world) {
    for (uint32_t i = world ? world->number + 1 : 0; i < members->world_count; i++) {
        if (members->worlds[i])
            return members->worlds[i];
    }
    return NULL;
}
