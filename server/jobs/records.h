/* The keys and the head record of a job in the store. See proto/topod/store/v1/records.proto. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "topod/store/v1/records.pb-c.h"

/* The format of the records that this daemon writes, and the newest that it reads. */
#define SRV_RECORD_FORMAT 1

#define SRV_JOB_NAME_MAX 253
#define SRV_KEY_SIZE (sizeof "job//rev/" + SRV_JOB_NAME_MAX + 20)

/* The key of a job's run record is this and its name. Deleting the job deletes it too. */
#define SRV_RUN_PREFIX "run/"

/* No job can have this name. Its head stands for every name that has none; see names.h. */
#define SRV_OTHER_NAMES "*"

/* Each returns `key`. `job` has at most SRV_JOB_NAME_MAX bytes. */
char *srv_head_key(const char *job, char key[SRV_KEY_SIZE]);
char *srv_revision_key(const char *job, uint64_t revision, char key[SRV_KEY_SIZE]);
char *srv_job_prefix(const char *job, char key[SRV_KEY_SIZE]);
char *srv_revisions_prefix(const char *job, char key[SRV_KEY_SIZE]);

/* Whether `key` is one of those first two. `*revision` is 0 for a head. */
bool srv_parse_key(const char *key, char job[SRV_JOB_NAME_MAX + 1], uint64_t *revision);

/* Fails with FAILED_PRECONDITION for a newer format, and DATA_LOSS for none. */
TOPO_MUST_USE bool srv_check_format(uint32_t format, topo_error *error);

/* rpc_decode for stored bytes: bad ones are DATA_LOSS. */
TOPO_MUST_USE void *srv_record_decode(const ProtobufCMessageDescriptor *type, const void *bytes,
                                      size_t size, topo_arena *arena, topo_error *error);

/* Decodes a head into `arena`, and checks that it is consistent. */
TOPO_MUST_USE Topod__Store__V1__JobHead *srv_head_decode(const void *bytes, size_t size,
                                                         topo_arena *arena, topo_error *error);
