#include "topology/review.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "topology/caches.h"
#include "topology/locality.h"
#include "topology/replicas.h"
#include "topology/tensor.h"

TOPO_PRINTF(2, 3) static bool warn(topo_job *job, const char *format, ...) {
    if (job->warning_count == TOPO_MAX_WARNINGS)
        return true;
    topo_error text;
    va_list args;
    va_start(args, format);
    topo_error_setv(&text, TOPO_OK, format, args);
    va_end(args);
    topo_buf line = {0};
    topo_append_printable(&line, text.message);
    char *copy = line.failed ? NULL : topo_arena_strdup(&job->arena, topo_buf_text(&line));
    topo_buf_fini(&line);
    job->warnings[job->warning_count++] = copy;
    return copy;
}

/* Adds to counts[host] the number of different indexes on `span` among the host's ranks. */
static bool count_indexes(const topo_devices *devices, const topo_span *span, uint32_t *counts) {
    uint32_t *seen_on = calloc(span->size, sizeof *seen_on); /* the last host, plus 1 */
    if (!seen_on)
        return false;
    for (topo_seat seat = {0}; seat.host < devices->node_count; seat.host++) {
        uint32_t ranks = topo_devices_ranks_on(devices, seat.host);
        for (seat.local = 0; seat.local < ranks; seat.local++) {
            uint32_t index = topo_span_index(span, topo_devices_at(devices, seat));
            counts[seat.host] += seen_on[index] != seat.host + 1;
            seen_on[index] = seat.host + 1;
        }
    }
    free(seen_on);
    return true;
}

/* Usually all hosts have the same count, and then a query is spared a look into a large table. */
static bool review_replicas(topo_job *job) {
    uint32_t hosts = job->devices.node_count, same = 0;
    if (!hosts)
        return true;
    uint32_t *counts = calloc(hosts, sizeof *counts);
    bool good = counts && count_indexes(&job->devices, &job->layout.kinds[TOPO_KIND_DATA], counts);
    if (good) {
        job->first_local_replicas = counts[0];
        while (same < hosts && counts[same] == counts[0])
            same++;
    }
    if (good && same < hosts) {
        job->local_replicas = topo_arena_copy(&job->arena, counts, hosts * sizeof *counts);
        good = job->local_replicas;
    }
    free(counts);
    return good;
}

static bool review_groups(topo_job *job) {
    const topo_span *kinds = job->layout.kinds;
    if (job->devices.node_count < 2 ||
        (kinds[TOPO_KIND_TENSOR].size == 1 && kinds[TOPO_KIND_EXPERT].size == 1))
        return true;
    topo_arena scratch = {0};
    topo_placement placement;
    topo_buf lines = {0};
    bool good = topo_placement_of_devices(&placement, &job->devices, &scratch);
    if (good)
        topo_locality_warn(&placement, &job->layout, &lines);
    good &= !lines.failed;
    for (const char *line = topo_buf_text(&lines); good && *line; line = strchr(line, '\n') + 1)
        good = warn(job, "%.*s", (int)strcspn(line, "\n"), line);
    topo_buf_fini(&lines);
    topo_arena_fini(&scratch);
    return good;
}

/* Megatron asks for more than the same pipeline groups. */
static bool review_megatron(topo_job *job) {
    const topo_layout *layout = &job->layout;
    const topo_span *pp = &layout->kinds[TOPO_KIND_PIPELINE];
    if (layout->style != TOPO_LAYOUT_MEGATRON || pp->size == 1 ||
        pp->size * pp->digits[0].step == layout->rank_count)
        return true;
    uint32_t dp = layout->kinds[TOPO_KIND_DATA].size, edp = topo_layout_find(layout, "edp")->size;
    return dp == edp ||
           warn(job, "Megatron starts only if pp is last in the order or dp=%u equals edp=%u", dp,
                edp);
}

static bool review_vllm(topo_job *job) {
    uint32_t pcp = job->layout.kinds[TOPO_KIND_CONTEXT].size;
    uint32_t dp = job->layout.kinds[TOPO_KIND_DATA].size;
    return job->layout.style != TOPO_LAYOUT_VLLM || pcp == 1 || dp == 1 ||
           warn(job,
                "vLLM may refuse pcp=%u with dp=%u: since July 2026 it does not combine "
                "prefill-context and data parallelism on GPUs",
                pcp, dp);
}

static bool review_virtual_stages(topo_job *job) {
    const topo_partition *layers = &job->model.layers;
    uint32_t turns = topo_partition_turns(layers);
    if (turns > 1 && job->layout.style == TOPO_LAYOUT_MEGATRON && layers->holders == 1)
        return warn(job,
                    "virtual_stages is %u with pp=1, but Megatron interleaves only with pp "
                    "above 1",
                    turns);
    if (turns > 1 && job->layout.style == TOPO_LAYOUT_VLLM && layers->holders > 1)
        return warn(job,
                    "virtual_stages is %u, but vLLM does not interleave: it gives "
                    "each stage one run of layers",
                    turns);
    return true;
}

static bool review_model(topo_job *job) {
    const topo_partition *experts = &job->model.experts;
    bool good = !experts->count || experts->count >= experts->holders ||
                warn(job, "ep=%u is more than the %u experts, so some ranks hold none",
                     experts->holders, experts->count);
    for (uint32_t i = 0; good && i < job->model.tensor_count; i++) {
        const topo_tensor *tensor = &job->model.tensors[i];
        for (const char *at = strchr(tensor->spec->name, '{'); at; at = strchr(at + 1, '{')) {
            if (at != tensor->layer_mark && at != tensor->expert_mark) {
                good = warn(job, "%s: only {layer} and {expert} are filled in", tensor->spec->name);
                break;
            }
        }
    }
    return good;
}

/* Only of a model that was read from its config is it known that it has no experts. */
static bool review_engine(topo_job *job) {
    const Topod__V1__JobSpec *spec = job->spec;
    topo_error cause;
    if (!topo_caches_allow_dcp(job, &cause) && !warn(job, "%s", cause.message))
        return false;
    bool spread = spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_VLLM
                      ? spec->vllm->enable_expert_parallel
                      : job->layout.kinds[TOPO_KIND_EXPERT].size > 1;
    return !spread || !spec->model || !*spec->model->architecture || spec->model->experts ||
           warn(job, "the model has no experts, and neither vLLM nor Megatron then starts with "
                     "expert parallelism");
}

/* A launcher joins under such a name only if it is the job's one host, or the daemon's machine. */
static bool review_loopback(topo_job *job, const char *name) {
    uint32_t found;
    if (job->devices.host_count < 2 || !topo_devices_find_host(&job->devices, name, &found, NULL))
        return true;
    topo_host other;
    topo_devices_host(&job->devices, found == 0, &other);
    bool one_machine = strncmp(name, "127.", 4) == 0 && strncmp(other.name, "127.", 4) == 0;
    return one_machine || warn(job,
                               "%s is listed beside %s, and could be any machine: list its real "
                               "name, or start it with --host %s",
                               name, other.name, name);
}

static bool review_round_robin(topo_job *job) {
    const topo_span *kinds = job->layout.kinds;
    const Topod__V1__Model *model = job->spec->model;
    return job->layout.style != TOPO_LAYOUT_VLLM || !model || !*model->architecture ||
           model->expert_placement != TOPOD__V1__EXPERT_PLACEMENT__EXPERT_PLACEMENT_ROUND_ROBIN ||
           kinds[TOPO_KIND_EXPERT].size == 1 || kinds[TOPO_KIND_DATA].size == 1 ||
           warn(job,
                "with dp above 1, vLLM deals experts round_robin only under an all2all "
                "backend that can route so, such as deepep_low_latency; by default it is linear");
}

static bool review_size(topo_job *job) {
    return !topo_job_is_shrunk(job) ||
           warn(job, "the job has %u of its %u replicas, until more hosts join",
                job->assignment->data_parallel_size, topo_replicas_full(job->spec));
}

bool topo_job_review(topo_job *job) {
    job->warnings = TOPO_ARENA_NEW(&job->arena, char *, TOPO_MAX_WARNINGS);
    return job->warnings && review_size(job) && review_replicas(job) && review_groups(job) &&
           review_megatron(job) && review_vllm(job) && review_virtual_stages(job) &&
           review_model(job) && review_engine(job) && review_round_robin(job) &&
           review_loopback(job, "localhost") && review_loopback(job, "127.0.0.1");
}
