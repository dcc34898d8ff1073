/* The costly part of a change, which runs off the loop: checking the spec, carrying the assignment
 * over, compiling, and encoding the record. It reads only what is immutable. */
#pragma once

#include "base/buf.h"
#include "server/jobs/change.h"

typedef struct {
    /* Given. */
    const srv_change *change;
    uint64_t number;
    srv_snapshot *previous; /* the newest revision's, or NULL */
    srv_revision *source;   /* the revision whose spec it takes; NULL to take the change's */

    /* Made. */
    srv_snapshot *snapshot; /* `previous` itself if the change changes nothing; NULL on failure */
    topo_buf record;
    Topod__V1__Movement movement; /* for a dry run that has a `previous` */
} srv_draft;

TOPO_MUST_USE bool srv_draft_make(srv_draft *draft, topo_error *error);

/* Releases all that it holds, what was given too. */
void srv_draft_fini(srv_draft *draft);

/* Whether `spec` is that of `revision`. False without memory. */
bool srv_revision_has_spec(const srv_revision *revision, const Topod__V1__JobSpec *spec);
