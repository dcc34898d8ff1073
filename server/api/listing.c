/* ListJobs and ListRevisions. Their tokens name the last item sent, so a list that changes between
 * pages neither repeats nor skips what stayed. */
#include <inttypes.h>

#include "base/text.h"
#include "server/api/admin.h"
#include "server/jobs/registry.h"
#include "topod/v1/admin_service.pb-c.h"
#include "topology/bounds.h"
#include "topology/page.h"

/* A job's tag and length; and a page, less room for its token. */
#define ITEM_OVERHEAD 8
#define PAGE_BYTES (TOPO_MAX_PAGE - 1024)

typedef struct {
    Topod__V1__Job **items;
    size_t count, bytes;
    uint32_t most; /* 0 for any number */
} page;

/* False if the page is full. */
static bool add(page *self, const srv_revision *revision) {
    Topod__V1__Job *job = revision->record->job;
    self->bytes += topod__v1__job__get_packed_size(job) + ITEM_OVERHEAD;
    if (self->count && (self->count == self->most || self->bytes > PAGE_BYTES))
        return false;
    self->items[self->count++] = job;
    return true;
}

/* A token is "LAST.CHECK", where CHECK is a hash of LAST and of what was listed. */
static char *token_after(const char *list, const char *last, topo_arena *arena) {
    uint64_t check = topo_hash(topo_hash(0, list, strlen(list)), last, strlen(last));
    return topo_arena_printf(arena, "%s.%016" PRIx64, last, check);
}

/* The last item of the page before; "" for no token. */
static const char *read_token(const char *list, const char *token, topo_arena *arena,
                              topo_error *error) {
    if (!*token)
        return "";
    const char *dot = strrchr(token, '.');
    const char *last = topo_arena_copy(arena, token, dot ? (size_t)(dot - token) : 0);
    const char *expected = last ? token_after(list, last, arena) : NULL;
    if (expected ? strcmp(expected, token) == 0 || topo_page_refuse(error)
                 : topo_fail_memory(error))
        return last;
    return NULL;
}

static bool fill_jobs(srv_request *request, Topod__V1__ListJobsResponse *reply, topo_error *error) {
    const Topod__V1__ListJobsRequest *in = request->message;
    const char *last = read_token("", in->page_token, &request->arena, error);
    if (!last)
        return false;
    size_t count;
    const srv_job **jobs =
        srv_registry_list(request->jobs->registry, false, &request->arena, &count);
    page out = {.items = TOPO_ARENA_NEW(&request->arena, Topod__V1__Job *, count),
                .most = in->page_size};
    if (!jobs || !out.items)
        return topo_fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        const srv_job *job = jobs[i];
        if (strcmp(job->name, last) <= 0 ||
            !srv_caller_may(&request->caller, SRV_ROLE_READER, job->name))
            continue;
        if (!add(&out, job->revisions[job->revision_count - 1])) {
            reply->next_page_token = token_after("", last, &request->arena);
            break;
        }
        last = job->name;
    }
    reply->jobs = out.items;
    reply->n_jobs = out.count;
    return reply->next_page_token || topo_fail_memory(error);
}

static void list_jobs(srv_request *request) {
    Topod__V1__ListJobsResponse reply = TOPOD__V1__LIST_JOBS_RESPONSE__INIT;
    topo_error error;
    if (fill_jobs(request, &reply, &error))
        srv_request_reply(request, &reply.base);
    else
        srv_request_fail(request, &error);
}

void srv_list_jobs(srv_request *request) {
    srv_request_sync(request, list_jobs);
}

static bool fill_revisions(srv_request *request, Topod__V1__ListRevisionsResponse *reply,
                           topo_error *error) {
    const Topod__V1__ListRevisionsRequest *in = request->message;
    const char *last_text = read_token(in->job, in->page_token, &request->arena, error);
    if (!last_text || !srv_registry_revision(request->jobs->registry, in->job, 0, error))
        return false;
    uint64_t last = UINT64_MAX;
    if (*last_text && !topo_parse_u64(last_text, strlen(last_text), &last))
        return topo_page_refuse(error);
    const srv_job *job = srv_registry_find(request->jobs->registry, in->job);
    page out = {.items = TOPO_ARENA_NEW(&request->arena, Topod__V1__Job *, job->revision_count),
                .most = in->page_size};
    if (!out.items)
        return topo_fail_memory(error);
    for (size_t i = job->revision_count; i--;) {
        if (job->revisions[i]->number >= last)
            continue;
        if (!add(&out, job->revisions[i])) {
            char digits[24];
            snprintf(digits, sizeof digits, "%" PRIu64, last);
            reply->next_page_token = token_after(in->job, digits, &request->arena);
            break;
        }
        last = job->revisions[i]->number;
    }
    reply->revisions = out.items;
    reply->n_revisions = out.count;
    return reply->next_page_token || topo_fail_memory(error);
}

static void list_revisions(srv_request *request) {
    Topod__V1__ListRevisionsResponse reply = TOPOD__V1__LIST_REVISIONS_RESPONSE__INIT;
    topo_error error;
    if (fill_revisions(request, &reply, &error))
        srv_request_reply(request, &reply.base);
    else
        srv_request_fail(request, &error);
}

void srv_list_revisions(srv_request *request) {
    srv_request_sync(request, list_revisions);
}
