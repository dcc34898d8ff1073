#include "topology/job.h"

#include <stdlib.h>
#include <string.h>

#include "topology/advice.h"
#include "topology/group.h"
#include "topology/locality.h"
#include "topology/names.h"
#include "topology/replicas.h"
#include "topology/review.h"

_Static_assert(TOPO_REPORT_ERROR_ROOM + sizeof "\nand 4294967295 more violations\n" +
                       TOPO_ADVICE_MAX <=
                   TOPO_ERROR_MAX,
               "a refusal does not fit in an error");

bool topo_job_name_check(const char *name, topo_error *error) {
    size_t length =
        strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
    if (length && length <= TOPO_MAX_JOB_NAME && !name[length] && !strchr("._-", name[0]))
        return true;
    return topo_fail(error, TOPO_INVALID_ARGUMENT,
                     "job name \"%.*s\" must be 1 to %u of A-Z a-z 0-9 . _ - and start with a "
                     "letter or digit",
                     TOPO_QUOTED(name), TOPO_MAX_JOB_NAME);
}

/* Returns false if the spec is too large to look into. */
static bool check_envelope(const Topod__V1__JobSpec *spec, topo_report *report) {
    topo_error error;
    if (!topo_job_name_check(spec->name, &error))
        topo_report_add(report, "%s", error.message);
    size_t size = topod__v1__job_spec__get_packed_size(spec);
    if (size > TOPO_MAX_SPEC) {
        topo_report_add(report,
                        "the spec has %zu bytes, past the limit of 3 MiB; templates and host lists "
                        "make one shorter",
                        size);
        return false;
    }
    return true;
}

static void init_layout(topo_job *job, topo_report *report) {
    const Topod__V1__JobSpec *spec = job->spec;
    size_t before = report->count;
    topo_layout_init(&job->layout, spec, report);
    if (report->count > before)
        return;
    topo_replicas_check(spec, &job->layout, report);
    for (size_t i = 0; i < TOPO_MIN(spec->n_keep_together, TOPO_MAX_MESH_AXES); i++) {
        topo_span span;
        topo_error error;
        if (!topo_layout_combine(&job->layout, &spec->keep_together[i], 1, &span, &error))
            topo_report_add(report, "keep_together: %s", error.message);
    }
    if (spec->n_keep_together > TOPO_MAX_MESH_AXES)
        topo_report_add(report, "keep_together: %zu axes are past the limit of %u",
                        spec->n_keep_together, TOPO_MAX_MESH_AXES);
    if (topo_job_is_shrunk(job) && topo_report_clean(report))
        topo_replicas_layout(&job->layout, spec, job->assignment->data_parallel_size, report);
}

static void init_devices(topo_job *job, topo_report *report) {
    const Topod__V1__JobSpec *spec = job->spec;
    const Topod__Store__V1__Assignment *dealt = job->assignment;
    if (dealt && (dealt->devices || dealt->n_hosts)) {
        topo_devices_init(&job->devices, dealt->devices, dealt->hosts, dealt->n_hosts,
                          job->layout.rank_count, &job->arena, report);
        return;
    }
    topo_devices_init(&job->devices, spec->devices, spec->hosts, spec->n_hosts,
                      job->layout.rank_count, &job->arena, report);
    topo_error error;
    if (!topo_report_clean(report) || topo_locality_check(job, &error))
        return;
    if (error.code == TOPO_RESOURCE_EXHAUSTED)
        report->out_of_memory = true;
    else
        topo_report_add(report, "%s; change the list, or list none and let the hosts join",
                        error.message);
}

/* The messages that are the same in every reply. */
static bool prepare_replies(topo_job *job) {
    uint32_t count = job->layout.axis_count;
    Topod__V1__Axis *axes = TOPO_ARENA_NEW(&job->arena, Topod__V1__Axis, count);
    job->axes = TOPO_ARENA_NEW(&job->arena, Topod__V1__Axis *, count);
    job->groups = TOPO_ARENA_NEW(&job->arena, Topod__V1__Group, count);
    if (!axes || !job->axes || !job->groups)
        return false;
    for (uint32_t i = 0; i < count; i++) {
        const topo_axis *axis = &job->layout.axes[i];
        job->axes[i] = &axes[i];
        topod__v1__axis__init(&axes[i]);
        axes[i].name = (char *)axis->name;
        axes[i].size = axis->span.size;
        axes[i].kind = (Topod__V1__ParallelAxis)axis->kind;
        if (!topo_group_init(&job->groups[i], axis, &job->arena))
            return false;
    }
    return true;
}

/* Leaves the report clean or closed. */
static void compile(topo_job *job, topo_report *report) {
    const Topod__V1__JobSpec *spec = job->spec;
    topo_buf advice = {0};
    if (check_envelope(spec, report)) {
        init_layout(job, report);
        init_devices(job, report);
        topo_model_init(&job->model, spec->model, &job->layout, &job->arena, report);
        job->names = topo_names_new(&job->model, &job->arena, report);
        if (topo_report_clean(report))
            report->out_of_memory =
                !topo_shortlists_init(&job->shortlists, &job->model, &job->arena) ||
                !topo_history_init(&job->history, job->assignment, &job->devices, &job->arena) ||
                !prepare_replies(job) || !topo_job_review(job);
        else if (!topo_report_settled(report))
            topo_advise(spec, spec->devices || spec->n_hosts ? job->devices.count : 0, &advice);
    }
    topo_report_close(report, advice.failed ? "" : topo_buf_text(&advice));
    topo_buf_fini(&advice);
}

topo_job *topo_job_new(const Topod__V1__JobSpec *spec,
                       const Topod__Store__V1__Assignment *assignment, topo_error *error) {
    topo_report report = {.room = error ? TOPO_REPORT_ERROR_ROOM : 0};
    topo_job *job = topo_report_allocated(&report, calloc(1, sizeof *job));
    if (job) {
        job->spec = spec;
        job->assignment = assignment;
        compile(job, &report);
    }
    if (!topo_report_clean(&report)) {
        topo_report_fail(&report, error);
        topo_job_free(job);
        job = NULL;
    }
    topo_report_fini(&report);
    return job;
}

void topo_job_free(topo_job *job) {
    if (job)
        topo_arena_fini(&job->arena);
    free(job);
}

void topo_job_explain(const Topod__V1__JobSpec *spec, topo_buf *out) {
    topo_report report = {.room = SIZE_MAX};
    topo_job job = {.spec = spec};
    compile(&job, &report);
    topo_buf_puts(out, topo_buf_text(&report.lines));
    out->failed |= report.out_of_memory;
    topo_arena_fini(&job.arena);
    topo_report_fini(&report);
}

void topo_job_describe(const topo_job *job, Topod__V1__Job *out) {
    out->rank_count = job->layout.rank_count;
    out->parallelism = (Topod__V1__ParallelismInfo *)&job->layout.parallelism;
    out->n_axes = job->layout.axis_count;
    out->axes = job->axes;
}
