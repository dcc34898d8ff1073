/* Going from one revision of a job to another: what each rank keeps, what it fetches and from
 * whom, and what only the checkpoint can supply. PlanReshard in topology_service.proto has the
 * rules.
 *
 * A whole job can take seconds, so keep these calls off a loop that serves queries.
 */
#pragma once

#include "topod/v1/admin_service.pb-c.h"
#include "topology/query.h"

typedef struct {
    const topo_job *from;
    /* The job's newest revision, or NULL. Hosts that it has replaced are no source either. */
    const topo_job *newest;
} topo_reshard_origin;

/* Answers PlanReshard, as query.h does the others. The query's job is the one to go to. */
TOPO_MUST_USE bool topo_query_reshard(const topo_query *query, const topo_reshard_origin *origin,
                                      const Topod__V1__PlanReshardRequest *request,
                                      Topod__V1__PlanReshardResponse *reply);

/* Initialises `out` with the totals of the whole job. It cannot fail: where counting would take too
 * long or memory runs out, not_counted is a static string that says so. moved_ranks is always set.
 */
void topo_reshard_movement(const topo_job *from, const topo_job *to, Topod__V1__Movement *out);
