#include "server/jobs/records.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "rpc/decode.h"

#define JOB_PREFIX "job/"
#define HEAD_SUFFIX "/head"
#define REVISION_INFIX "/rev/"

char *srv_head_key(const char *job, char key[SRV_KEY_SIZE]) {
    snprintf(key, SRV_KEY_SIZE, JOB_PREFIX "%s" HEAD_SUFFIX, job);
    return key;
}

char *srv_revision_key(const char *job, uint64_t revision, char key[SRV_KEY_SIZE]) {
    snprintf(key, SRV_KEY_SIZE, JOB_PREFIX "%s" REVISION_INFIX "%020" PRIu64, job, revision);
    return key;
}

char *srv_job_prefix(const char *job, char key[SRV_KEY_SIZE]) {
    snprintf(key, SRV_KEY_SIZE, JOB_PREFIX "%s/", job);
    return key;
}

char *srv_revisions_prefix(const char *job, char key[SRV_KEY_SIZE]) {
    snprintf(key, SRV_KEY_SIZE, JOB_PREFIX "%s" REVISION_INFIX, job);
    return key;
}

/* What follows `prefix` in `text`, or NULL. */
static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool srv_parse_key(const char *key, char job[SRV_JOB_NAME_MAX + 1], uint64_t *revision) {
    const char *name = after(key, JOB_PREFIX);
    size_t length = name ? strcspn(name, "/") : 0;
    if (length == 0 || length > SRV_JOB_NAME_MAX)
        return false;
    memcpy(job, name, length);
    job[length] = '\0';
    *revision = 0;
    if (strcmp(name + length, HEAD_SUFFIX) == 0)
        return true;
    const char *digits = after(name + length, REVISION_INFIX);
    return digits && topo_parse_u64(digits, strlen(digits), revision) && *revision;
}

bool srv_check_format(uint32_t format, topo_error *error) {
    if (format == 0)
        return topo_fail(error, TOPO_DATA_LOSS, "the record has no format version");
    if (format > SRV_RECORD_FORMAT)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "the record has format %" PRIu32
                         ", and this topod reads up to %d; run a newer topod",
                         format, SRV_RECORD_FORMAT);
    return true;
}

void *srv_record_decode(const ProtobufCMessageDescriptor *type, const void *bytes, size_t size,
                        topo_arena *arena, topo_error *error) {
    void *record = rpc_decode(type, NULL, bytes, size, arena, error);
    if (!record && error && error->code == TOPO_INVALID_ARGUMENT) {
        error->code = TOPO_DATA_LOSS;
        topo_error_prefix(error, "the record is damaged");
    }
    return record;
}

Topod__Store__V1__JobHead *srv_head_decode(const void *bytes, size_t size, topo_arena *arena,
                                           topo_error *error) {
    Topod__Store__V1__JobHead *head =
        srv_record_decode(&topod__store__v1__job_head__descriptor, bytes, size, arena, error);
    if (!head || !srv_check_format(head->format, error))
        return NULL;
    bool consistent = head->last_revision <= INT64_MAX;
    for (size_t i = 0; i < head->n_revisions; i++)
        consistent &= head->revisions[i] > (i ? head->revisions[i - 1] : 0) &&
                      head->revisions[i] <= head->last_revision;
    if (!consistent) {
        topo_error_set(error, TOPO_DATA_LOSS,
                       "the record is damaged: its revision numbers are out of order");
        return NULL;
    }
    return head;
}
