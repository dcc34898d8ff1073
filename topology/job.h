/* A compiled job: a JobSpec that passed every check, in the form that queries need.
 *
 * It never changes, so any number of threads may read it. query.h answers the wire API from it.
 */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"
#include "topod/store/v1/records.pb-c.h"
#include "topod/v1/job.pb-c.h"
#include "topology/devices.h"
#include "topology/history.h"
#include "topology/layout.h"
#include "topology/model.h"
#include "topology/shortlist.h"

typedef struct topo_names topo_names;

typedef struct {
    const Topod__V1__JobSpec *spec;
    const Topod__Store__V1__Assignment *assignment; /* or NULL */
    topo_layout layout;
    topo_devices devices;
    topo_history history;
    topo_model model;
    topo_names *names;
    topo_shortlists shortlists;
    /* The data_parallel_size_local of the first host; and of each with ranks, if they differ. */
    uint32_t first_local_replicas;
    const uint32_t *local_replicas;
    char **warnings; /* at most TOPO_MAX_WARNINGS, a line each */
    size_t warning_count;
    Topod__V1__Axis **axes;   /* layout.axis_count of them, as Job.axes has them */
    Topod__V1__Group *groups; /* for each axis, what all of its groups have in common */
    topo_arena arena;
} topo_job;

/* Compiles `spec`. An `assignment` (or NULL) that has devices or hosts stands in for both of those
 * fields of the spec, and one that has a dp gives the layout that many replicas. The job points
 * into both messages, which must outlive it unchanged.
 *
 * A refusal is INVALID_ARGUMENT with a line for each violation that fits, then a count of the rest,
 * then the nearest sizes that would work. A spec past 3 MiB is refused too.
 * With a NULL `error`, no time is spent on the message.
 *
 * The costliest specs take a second or two, so keep this off a loop that serves queries. */
TOPO_MUST_USE topo_job *topo_job_new(const Topod__V1__JobSpec *spec,
                                     const Topod__Store__V1__Assignment *assignment,
                                     topo_error *error);

/* `job` may be NULL. */
void topo_job_free(topo_job *job);

/* Appends the message of the refusal of `spec` with no limit on its length; nothing if it is good.
 */
void topo_job_explain(const Topod__V1__JobSpec *spec, topo_buf *out);

/* Sets rank_count, parallelism and axes, and nothing else. They point into `job`. */
void topo_job_describe(const topo_job *job, Topod__V1__Job *out);

/* INVALID_ARGUMENT unless `name` is fit for a job. */
TOPO_MUST_USE bool topo_job_name_check(const char *name, topo_error *error);
