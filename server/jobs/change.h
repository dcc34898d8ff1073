/* Changing a job, on the coordinator.
 *
 *   queue -> sync -> preconditions -> draft (off the loop) -> commit -> broadcast
 *                         ^-------------- conflict -------------'
 *
 * One replica's changes to a job are made one at a time; between replicas, the compare on the job's
 * head decides. A change is reported once it is durable and every loop has it.
 */
#pragma once

#include "server/jobs/registry.h"
#include "topod/v1/admin_service.pb-c.h"

typedef enum {
    SRV_CHANGE_APPLY,    /* `spec` */
    SRV_CHANGE_ROLLBACK, /* the spec of `source_revision` */
    SRV_CHANGE_ASSIGN,   /* the newest spec, with `assignment`; it needs no `force` */
    SRV_CHANGE_DELETE,
} srv_change_kind;

/* Strings other than `job` may be NULL. The rest is as in ApplyJobRequest. */
typedef struct {
    srv_change_kind kind;
    const char *job;
    const Topod__V1__JobSpec *spec;
    uint64_t source_revision;
    const Topod__Store__V1__Assignment *assignment;
    uint64_t expected_revision;
    bool create_only, dry_run, force;
    const char *comment, *request_id;
    const char *updated_by, *peer; /* for the revision and the audit log */
} srv_change;

typedef struct {
    srv_snapshot *snapshot; /* the revision that it made, would make or left; NULL for a delete */
    bool changed;
    const char *warning;           /* a constant beyond the snapshot's own, or NULL */
    const char *disturbs;          /* never NULL */
    Topod__V1__Movement *movement; /* for a dry run that would change a job, or NULL */
} srv_change_result;

/* One of `result` and `error` is NULL. Both are borrowed. */
typedef void (*srv_changed_fn)(void *arg, const srv_change_result *result, const topo_error *error);

/* Calls `changed` exactly once, and not before this returns; or fails without calling it. It copies
 * `change`, but what that points to must last until then. It writes the audit line. */
TOPO_MUST_USE bool srv_change_submit(srv_jobs *jobs, const srv_change *change,
                                     srv_changed_fn changed, void *arg, topo_error *error);
