/* The roster of one job: every replica's claims, laid against the newest revision's hosts.
 *
 * A claim is one Join stream, as the store's feed shows it. A replica's own claims come that way
 * too, so all replicas see them in one order, and give the same verdicts:
 *
 *   - Of two processes that claim one host, or bring different fingerprints, the claim that reached
 *     the store first stands. One that is in the running attempt goes before any that is not.
 *   - Of two claims of one process, the later stands.
 *
 * Changes only mark the roster stale. One pass over all hosts, the review, then works everything
 * out afresh, and its owner spaces the reviews by the size of the job. No I/O; time is passed in.
 */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "server/membership/types.h"
#include "topology/job.h"

#define SRV_NO_SEAT UINT32_MAX

typedef enum {
    SRV_CLAIM_NEW, /* not reviewed yet */
    SRV_CLAIM_STANDS,
    SRV_CLAIM_UNFIT,       /* for the job; srv_claim_explain says why */
    SRV_CLAIM_FINGERPRINT, /* it differs from the rival's */
    SRV_CLAIM_TAKEN,       /* the rival is another process for the same host */
    SRV_CLAIM_SUPERSEDED,
} srv_verdict;

typedef struct srv_claim {
    topo_list link;
    const srv_claim_record *record; /* it has a host and a report */
    bool resolved, fit;             /* for the roster's job */
    uint32_t seat;                  /* the host's number in the job, or SRV_NO_SEAT */
    /* Its stream is probably gone, so it stands only where no other claim does. */
    bool yields;
    srv_verdict verdict;
    const struct srv_claim *rival;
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
    Topod__V1__Host *host; /* as it last joined */
    bool logged;           /* the owner's */
} srv_loss;

typedef enum {
    SRV_SEAT_PRESENT,
    SRV_SEAT_MISSING,
    SRV_SEAT_UNKNOWN,
    SRV_SEAT_DONE,
    SRV_SEAT_STATE_COUNT,
} srv_seat_state;

typedef struct {
    srv_claim *claim; /* the one that stands */
    srv_loss *loss;
    srv_seat_state state;
    bool overdue; /* it is wanted, and has stayed away past its grace period */
} srv_seat;

/* What a review found. It lasts until the roster is stale. */
typedef struct {
    uint32_t seats[SRV_SEAT_STATE_COUNT]; /* the hosts with ranks in each state */
    uint32_t overdue;
    uint32_t present_ranks;
    size_t standing;    /* claims */
    srv_claim **spares; /* those that stand and have no rank, which is all until ranks are dealt */
    size_t spare_count;
    const srv_claim *first; /* it sets the fingerprint */
    bool ready;
    bool abandoned;       /* nobody has been present for a grace period */
    uint64_t deadline_ms; /* the next time at which a grace period ends, or SRV_NEVER */
} srv_findings;

typedef struct {
    uint64_t grace_ms;
    const topo_job *job;       /* NULL until it is set */
    const srv_run_record *run; /* never NULL */
    topo_map parts;            /* by key */
    topo_list claims;          /* in the order in which they reached the store */
    size_t claim_count;
    srv_seat *seats; /* one for each host of the job */
    topo_list losses;
    topo_map barred; /* name -> srv_replacement */
    topo_arena job_arena;
    uint64_t deleted_version; /* claims with an older head_version are of a deleted job */
    bool digested;
    uint64_t layout_digest, assignment_digest;

    uint64_t forgiven_ms; /* no grace period starts before this */
    uint64_t unknown_until_ms;
    uint64_t expected_ms;     /* when the job or its attempt last changed */
    uint64_t empty_since_ms;  /* SRV_NEVER while a claim stands */
    uint64_t enough_since_ms; /* since when spares could fill every empty seat, or SRV_NEVER */

    char *trouble; /* why a decision cannot be stored, from malloc; or NULL. The owner sets it */
    bool stale;
    srv_findings found;
    topo_arena review_arena;
} srv_roster;

void srv_roster_init(srv_roster *roster, uint64_t grace_ms, uint64_t now_ms);
void srv_roster_fini(srv_roster *roster);

/* `job` must last until the next is set. Without memory, the old one stays. */
TOPO_MUST_USE bool srv_roster_set_job(srv_roster *roster, const topo_job *job, uint64_t now_ms);

/* `run` has its Run, and must last until the next is set, that call included. NULL for none. */
void srv_roster_set_run(srv_roster *roster, const srv_run_record *run, uint64_t now_ms);

/* Takes the record at `key`, in place of the last. On success the roster takes over `arena`, which
 * the record lies in; on failure nothing has changed. A malformed record is DATA_LOSS. */
TOPO_MUST_USE bool srv_roster_put(srv_roster *roster, const char *key, uint64_t version,
                                  const srv_presence_record *record, topo_arena *arena,
                                  uint64_t now_ms, topo_error *error);
void srv_roster_remove(srv_roster *roster, const char *key, uint64_t now_ms);

/* The job was deleted at `head_version`. Its claims and losses mean nothing to the next. */
void srv_roster_clear(srv_roster *roster, uint64_t head_version);

/* Hosts could not have reached the daemon until now, so every grace period starts again. */
void srv_roster_forgive(srv_roster *roster, uint64_t now_ms);

/* Needs a job. Grace periods are judged at `known_ms`, when the roster was last known to be
 * current. Fails only for want of memory, and stays stale. */
TOPO_MUST_USE bool srv_roster_review(srv_roster *roster, uint64_t now_ms, uint64_t known_ms);

/* Whether every rank has a host. */
static inline bool srv_roster_assigned(const srv_roster *roster) {
    return roster->job->devices.node_count > 0;
}

static inline bool srv_roster_holds_ranks(const srv_roster *roster, const srv_claim *claim) {
    return claim->seat < roster->job->devices.node_count;
}

/* Whether a host with ranks is neither present nor done. */
static inline bool srv_seat_is_empty(const srv_seat *seat) {
    return seat->state == SRV_SEAT_MISSING || seat->state == SRV_SEAT_UNKNOWN;
}

/* Works out the two digests, if that has not been done for this job. */
void srv_roster_digest(srv_roster *roster);

/* Whether the run's last attempt started with the job's layout and assignment. */
bool srv_roster_matches_run(srv_roster *roster);
