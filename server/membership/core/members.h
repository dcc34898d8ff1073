/* The members of one job, as one daemon sees them: a state machine with every rule about hosts and
 * runs. It has no socket, clock, thread or store. Events come in as calls that carry the time, and
 * effects go out through a table of callbacks.
 *
 *   Join streams --> sessions --> presence records --> store --> claims
 *                        ^                                         | review
 *                        '-- orders <-- run records <-- store <----' decisions
 *
 * A daemon learns of its own hosts through the store, as it does of the others'. So all daemons
 * see the same claims in the same order, and any may take any decision. Each is a compare-and-swap,
 * so one of them wins. A daemon on SQLite is alone, and runs the same path.
 *
 * Events only take note. The work is done in srv_members_step, once for all that has happened, and
 * the more hosts a job has the further apart its steps are. So a launch costs linear work.
 */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"
#include "base/log.h"
#include "server/jobs/records.h"
#include "server/membership/core/types.h"
#include "topology/job.h"

/* What the keys of a job's presence records start with, as those of its runs do with
 * SRV_RUN_PREFIX. Its name follows. */
#define SRV_PRESENCE_PREFIX "presence/"

/* A resume token of Watch is the digest of a state, in hexadecimal. */
#define SRV_TOKEN_SIZE 17

/* The most records in one write. */
#define SRV_MAX_WRITES 64

typedef struct srv_members srv_members;
typedef struct srv_session srv_session;

typedef struct {
    uint64_t ms;     /* monotonic, and never 0 */
    int64_t unix_ms; /* for what is stored or shown */
} srv_time;

typedef struct {
    const char *key;
    const void *value; /* NULL if there is none, or is to be none */
    size_t size;
    uint64_t version; /* that it has, or must have for a write to happen; 0 if it is absent */
} srv_record;

/* No effect may call back into the machine. Those that return bool fail for want of memory.
 * Arguments last only for the call. */
typedef struct {
    /* Supersedes any reply that `stream` has not sent. */
    bool (*send)(void *stream, const Topod__V1__JoinResponse *reply);
    /* The last word about `stream`, whose session is gone. `error` is NULL if it had closed. */
    void (*end)(void *stream, const topo_error *error, bool refused);
    /* When the last message came on `stream`, heartbeats included. */
    uint64_t (*heard_ms)(void *stream);
    /* Writes records that last as long as this daemon's lease, whatever their versions.
     * Answer with srv_members_published. */
    bool (*publish)(void *user, const srv_record *records, size_t count);
    /* Writes run records, if neither they nor the job have changed. Answer with
     * srv_members_decided. */
    bool (*write_runs)(void *user, const srv_record *records, size_t count);
    /* Makes a revision, if the job has not changed. Answer likewise. */
    bool (*assign)(void *user, const srv_assignment *assignment, const char *comment);
    /* Answer with srv_members_synced, once all that the store has now has been passed on. */
    void (*sync)(void *user);
    /* Tells watchers. `state` is NULL if the job was deleted after `revision`. Equal states have
     * equal digests on every daemon. */
    bool (*announce)(void *user, uint64_t revision, uint64_t digest,
                     const Topod__V1__WatchResponse *state);
    void (*log)(void *user, topo_log_level level, const char *message, const topo_log_field *fields,
                size_t count);
} srv_members_effects;

/* All that it points to outlives the machine. */
typedef struct {
    const srv_members_effects *effects;
    void *user;
    const char *job;
    const char *daemon_id;    /* drawn at random when the daemon starts */
    bool shared_store;        /* other daemons may write to it */
    uint64_t host_timeout_ms; /* a stream that is silent for so long is ended */
    uint64_t grace_period_ms; /* a lost host that returns within this has its ranks back */
    uint64_t lease_ms;        /* in a shared store, a daemon's claims outlast it by this */
} srv_members_config;

/* It starts with no store and no job. */
TOPO_MUST_USE srv_members *srv_members_new(const srv_members_config *config, srv_time now);

/* Ends the sessions that are left, as if they had closed. Takes NULL. */
void srv_members_free(srv_members *members);

/* ---- Time ---- */

/* When to call srv_members_step, or SRV_NEVER. Ask again after every other call. */
uint64_t srv_members_due_ms(const srv_members *members);
void srv_members_step(srv_members *members, srv_time now);

/* Whether there is no job, nothing of it is left, and no answer is awaited. */
bool srv_members_is_vacant(const srv_members *members);

/* ---- The job ---- */

typedef struct {
    enum {
        SRV_JOB_UNKNOWN, /* the store has nothing under its name */
        SRV_JOB_DELETED,
        SRV_JOB_LOADING, /* its newest revision is not compiled yet */
        SRV_JOB_READY,
    } state;
    uint64_t head_version;    /* grows with each change */
    uint64_t revision;        /* the newest, or the last that a deleted job had */
    uint64_t oldest_revision; /* that is kept */
    /* The rest is of a revision that is ready, and must last until another is taken. */
    const topo_job *compiled;
    const char *comment;
    uint64_t digest;
    bool inherited; /* it was made before this daemon started */
} srv_job_view;

/* Returns false if memory ran out, and the job counts as loading. */
bool srv_members_set_job(srv_members *members, const srv_job_view *job, srv_time now);

/* ---- Streams ---- */

/* `host` has passed srv_check_join, and lasts until the stream's end. The session takes over
 * `reports`, from srv_copy_reports or NULL, even if this fails. */
TOPO_MUST_USE srv_session *srv_members_join(srv_members *members, void *stream,
                                            const Topod__V1__Host *host,
                                            Topod__V1__JoinRequest *reports, srv_time now,
                                            topo_error *error);
void srv_members_report(srv_members *members, srv_session *session,
                        Topod__V1__JoinRequest *reports);

/* The stream has closed, or has been `silent` for too long. */
void srv_members_leave(srv_members *members, srv_session *session, bool silent);

/* ---- The store ---- */

/* `trouble` says why the store cannot be used, or is NULL. When `lease` changes, what this daemon
 * had published is gone. Either way, grace periods start again once it is back. */
void srv_members_set_store(srv_members *members, const char *trouble, uint64_t lease, srv_time now);

/* A record under one of the prefixes above has changed. Give this daemon's own last in a batch: the
 * order in which claims reached the store may be lost, and so two daemons may both refuse a host
 * but never both admit it. On failure nothing has changed. */
TOPO_MUST_USE bool srv_members_take(srv_members *members, const srv_record *record, srv_time now,
                                    topo_error *error);

/* After a listing of the whole store: drops each record for which `exists` is false. */
void srv_members_prune(srv_members *members, bool (*exists)(const void *arg, const char *key),
                       const void *arg, srv_time now);

/* `error` is NULL if it was done. RESOURCE_EXHAUSTED is a full store, and ABORTED a change that
 * came first. */
void srv_members_published(srv_members *members, const topo_error *error, srv_time now);
void srv_members_decided(srv_members *members, const topo_error *error, srv_time now);
void srv_members_synced(srv_members *members, const topo_error *error);

/* ---- Questions ---- */

/* Has the job's state announced again. */
void srv_members_remind(srv_members *members);

/* Whether a run in progress is of this revision, which must then be kept. */
bool srv_members_pin(const srv_members *members, uint64_t revision);

/* If a change would disturb hosts, appends what they are ("3 hosts are present (gpu[01-03]),
 * running revision 4") and returns true. `next` is what the job would become, or NULL. */
bool srv_members_describe_present(srv_members *members, const topo_job *next, srv_time now,
                                  topo_buf *out);

/* Brings the rest up to date, and must come just before them. False unless the job is ready. */
TOPO_MUST_USE bool srv_members_refresh(srv_members *members, srv_time now);

/* A job's hosts, as GetStatus counts them, and its runs. Those are borrowed until the next call. */
typedef struct {
    uint32_t present, missing, unknown, done, spare;
    bool ready;
    const srv_run *run;
    srv_run *const *replicas;
    size_t replica_count;
} srv_host_counts;

srv_host_counts srv_members_count(const srv_members *members);

/* Both lie wholly in `arena`, or are NULL without memory. */
Topod__V1__GetStatusResponse *srv_members_status(srv_members *members, topo_arena *arena);
Topod__V1__ListRunsResponse *srv_members_runs(const srv_members *members, topo_arena *arena);

/* The assignment and comment for an operator's replacement. They lie in `arena`, and point into
 * the job. */
TOPO_MUST_USE const srv_assignment *
srv_members_plan_replacement(const srv_members *members, const Topod__V1__ReplaceHostRequest *asked,
                             topo_arena *arena, const char **comment, topo_error *error);
