/* libtopod: ask topod for a worker's rank, groups and shards; join, watch and change jobs.
 *
 *   topod_error error;
 *   topod_client *client = topod_connect(NULL, &error);
 *   topod_query query = {.struct_size = sizeof query, .job = "chat", .rank = 5};
 *   const topod_rank *me = topod_get_rank(client, &query, &error);
 *
 * Calls block. Each has a time-out, within which it waits for a daemon to come up, moves to another
 * replica if one fails, and fetches every page. A write is never made twice, and a client's answers
 * never go back to an older revision.
 *
 * Failure is NULL or false, with the cause in `error`, which may itself be NULL. A NULL client or
 * stream fails too and leaves `error` alone, so a chain of calls needs only one check.
 *
 * A result owns all that it points to, does not depend on the client, and is freed with
 * topod_free(). Its strings are UTF-8 and never NULL; a part that is absent is a NULL pointer.
 * No function keeps a pointer to its arguments, apart from a stream's to its client.
 *
 * Structs grow at their ends. So each starts with `struct_size`, which must be set in those that
 * you fill in, and arrays hold pointers. Zero is every other member's default. Enums may gain
 * values. Members mean what the fields of the same names do in the installed topod/v1 .proto files.
 *
 * Any number of threads may share a client or a stream. The library installs no signal handler and
 * raises no SIGPIPE. After fork(), a child may use its parent's clients, but not its streams.
 */
#ifndef TOPOD_H
#define TOPOD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#else
/* A pointer to a struct that lasts until the end of the block, with its struct_size set:
 * TOPOD_NEW(topod_query, .job = "chat", .rank = 5). In C++, write `topod_query q{sizeof q};`. */
#define TOPOD_NEW(type, ...) (&(type){.struct_size = sizeof(type), __VA_ARGS__})
#endif

#define TOPOD_API __attribute__((visibility("default")))

/* For a time-out in milliseconds. */
#define TOPOD_FOREVER UINT64_MAX

/* ---- Errors ---- */

/* The values are gRPC's. */
typedef enum {
    TOPOD_OK = 0,
    TOPOD_CANCELLED = 1,
    TOPOD_UNKNOWN = 2,
    TOPOD_INVALID_ARGUMENT = 3,
    TOPOD_DEADLINE_EXCEEDED = 4,
    TOPOD_NOT_FOUND = 5,
    TOPOD_ALREADY_EXISTS = 6,
    TOPOD_PERMISSION_DENIED = 7,
    TOPOD_RESOURCE_EXHAUSTED = 8,
    TOPOD_FAILED_PRECONDITION = 9,
    TOPOD_ABORTED = 10,
    TOPOD_OUT_OF_RANGE = 11,
    TOPOD_UNIMPLEMENTED = 12,
    TOPOD_INTERNAL = 13,
    TOPOD_UNAVAILABLE = 14,
    TOPOD_DATA_LOSS = 15,
    TOPOD_UNAUTHENTICATED = 16
} topod_code;

/* Written only on failure. This struct alone never grows. */
typedef struct {
    topod_code code;
    char message[4100];
} topod_error;

/* "NOT_FOUND", as gRPC spells it. */
TOPOD_API const char *topod_code_name(topod_code code);

/* The library's version: "1.2.3". */
TOPOD_API const char *topod_version(void);

/* Frees a result, but never a part of one. Harmless for NULL. */
TOPOD_API void topod_free(const void *result);

/* ---- Clients ---- */

typedef struct topod_client topod_client;

/* A string that is NULL comes from the environment variable named beside it. */
typedef struct {
    size_t struct_size;
    /* TOPOD_SERVER, or else 127.0.0.1:7433. "HOST[:PORT]", or several with commas; a name may have
     * several addresses. "tls://HOST" asks for TLS with the system's authorities. */
    const char *server;
    const char *ca_file;     /* TOPOD_CA: use TLS, and trust these authorities */
    const char *cert_file;   /* TOPOD_CERT: use TLS, and show this certificate */
    const char *key_file;    /* TOPOD_KEY */
    const char *server_name; /* TOPOD_SERVER_NAME: to expect in certificates, instead of HOST */
    const char *token;       /* TOPOD_TOKEN, unless token_file is given */
    const char *token_file;  /* TOPOD_TOKEN_FILE */
    uint64_t timeout_ms;     /* for each call. 0: TOPOD_TIMEOUT ("45s"), or else 30 s */
    bool fail_fast;          /* try each address once. Joins and watches still wait */
} topod_options;

/* Checks the options, which may be NULL, and reads their files. The first call connects. */
TOPOD_API topod_client *topod_connect(const topod_options *options, topod_error *error);

/* Its calls have returned and its streams are closed. Harmless for NULL. */
TOPOD_API void topod_disconnect(topod_client *client);

/* ---- A job, as it is declared ---- */

/* In a spec, a size of 0 means 1. */
typedef struct {
    size_t struct_size;
    uint32_t tensor_parallel_size;
    uint32_t pipeline_parallel_size;
    uint32_t data_parallel_size;
    uint32_t data_parallel_rank;
    uint32_t decode_context_parallel_size;
    uint32_t data_parallel_size_local;
    uint64_t world_size; /* the ranks of ONE data-parallel replica, as vLLM counts them */
} topod_parallelism;

typedef enum {
    TOPOD_AXIS_UNSPECIFIED = 0,
    TOPOD_AXIS_TENSOR = 1,
    TOPOD_AXIS_PIPELINE = 2,
    TOPOD_AXIS_EXPERT = 3,
    TOPOD_AXIS_DATA = 4,
    TOPOD_AXIS_CONTEXT = 5
} topod_axis_kind;

typedef struct {
    size_t struct_size;
    const char *name;
    uint32_t size;
    topod_axis_kind kind; /* the names tp, pp, ep, dp and cp imply theirs */
} topod_axis;

typedef struct {
    size_t struct_size;
    uint32_t prefill_context_parallel_size;
    bool enable_expert_parallel;
} topod_vllm_layout;

typedef struct {
    size_t struct_size;
    uint32_t context_parallel_size;
    uint32_t expert_parallel_size;
    uint32_t expert_tensor_parallel_size; /* 0: the tensor-parallel size */
    const char *order;                    /* fastest first; by default "tp-cp-ep-dp-pp" */
} topod_megatron_layout;

/* Several axes of a mesh under one more name, slowest first. */
typedef struct {
    size_t struct_size;
    const char *name;
    const char *const *axes;
    size_t axis_count;
} topod_flattened_axis;

typedef struct {
    size_t struct_size;
    const topod_axis *const *axes; /* slowest first */
    size_t axis_count;
    const topod_flattened_axis *const *flattened;
    size_t flattened_count;
} topod_mesh_layout;

/* Rank r runs on device r; further devices are spares. */
typedef struct {
    size_t struct_size;
    const char *name;
    int32_t num_devices;
    const char *const *devices; /* none, or num_devices names such as "gpu07/3" */
    size_t device_count;
} topod_device_configuration;

typedef struct {
    size_t struct_size;
    const char *names; /* a Slurm host list: "gpu[01-08,12]" */
    uint32_t devices_per_host;
    const char *const *location; /* outermost first */
    size_t location_count;
} topod_host_group;

typedef enum {
    TOPOD_SPLIT_UNSPECIFIED = 0, /* as CEIL */
    TOPOD_SPLIT_CEIL = 1,        /* parts of ceil(n / k); the last may be short or empty */
    TOPOD_SPLIT_BALANCED = 2,    /* the first n % k parts get one more */
    TOPOD_SPLIT_EVEN = 3         /* k must divide n */
} topod_split_rule;

/* One cut of one dimension. */
typedef struct {
    size_t struct_size;
    int32_t dim;
    uint32_t parts; /* instead of axes, for a tensor with device groups */
    const char *const *axes;
    size_t axis_count;
    topod_split_rule rule;
    bool replicate_short; /* fewer units than parts are repeated, as KV heads are */
    uint64_t granule;     /* the unit that is never cut */
    uint64_t pad_to;
    uint64_t pad_parts_to;
    const uint64_t *sections; /* the lengths of fused pieces, each cut alone */
    size_t section_count;
    const uint64_t *section_granules; /* one for each section, instead of `granule` */
    size_t section_granule_count;
    uint32_t groups; /* how often the sections repeat */
    bool whole_if_sequence_parallel;
} topod_split;

typedef struct {
    size_t struct_size;
    const int64_t *ranks;
    size_t rank_count;
} topod_replica_group;

typedef enum {
    TOPOD_STAGE_EVERY = 0,
    TOPOD_STAGE_FIRST = 1,
    TOPOD_STAGE_LAST = 2,
    TOPOD_STAGE_FIRST_AND_LAST = 3
} topod_stage;

typedef struct {
    size_t struct_size;
    const char *name; /* may have "{layer}" and "{expert}" */
    const uint64_t *shape;
    size_t dim_count;
    const char *dtype; /* as safetensors spells it: "BF16" */
    const topod_split *const *splits;
    size_t split_count;
    topod_stage stage;      /* only without "{layer}" */
    const uint32_t *layers; /* only with it; none for all */
    size_t layer_count;
    const topod_replica_group *const *device_groups;
    size_t device_group_count;
    const char *served_dtype; /* on the device, if loading converts it */
    uint32_t packing;         /* the parameters in one element */
    bool auxiliary;           /* it holds scales or the like, and no parameters */
} topod_tensor_spec;

/* A condition on the layout that no tensor's splits imply. */
typedef struct {
    size_t struct_size;
    const char *const *axes; /* none for all ranks */
    size_t axis_count;
    uint64_t divides;
    uint64_t at_most;
    const uint32_t *layers; /* every stage must hold one of these */
    size_t layer_count;
    const char *reason;
} topod_limit;

/* What layers keep of a sequence while they serve it. */
typedef struct {
    size_t struct_size;
    const uint32_t *layers; /* none for all */
    size_t layer_count;
    uint32_t heads;
    uint32_t query_heads;
    uint64_t head_size;
    const char *dtype;
    uint32_t window;
    uint32_t stride;
    bool state;
} topod_cache;

typedef enum {
    TOPOD_EXPERTS_UNSPECIFIED = 0, /* as LINEAR */
    TOPOD_EXPERTS_LINEAR = 1,
    TOPOD_EXPERTS_ROUND_ROBIN = 2
} topod_expert_placement;

typedef struct {
    size_t struct_size;
    uint32_t layers;
    uint32_t virtual_stages;
    const uint32_t *layers_per_stage;
    size_t stage_count;
    uint32_t experts;
    topod_expert_placement expert_placement;
    const topod_tensor_spec *const *tensors;
    size_t tensor_count;
    const char *pipeline_layout;
    const topod_limit *const *limits;
    size_t limit_count;
    const topod_cache *const *caches;
    size_t cache_count;
    const char *cache_dtype;
    uint64_t context_length;
    uint64_t unloaded_parameters;
    const char *architecture;
} topod_model;

typedef struct {
    size_t struct_size;
    const char *name;
    const topod_parallelism *parallelism;
    /* At most one of these three. None is vLLM's layout. */
    const topod_vllm_layout *vllm;
    const topod_megatron_layout *megatron;
    const topod_mesh_layout *mesh;
    const topod_device_configuration *devices;
    const topod_host_group *const *hosts;
    size_t host_group_count;
    const topod_model *model;
    const char *const *keep_together; /* axes whose every group must lie in one location */
    size_t keep_together_count;
    bool independent_replicas;
    uint32_t min_dp; /* 0: the run never shrinks */
} topod_job_spec;

/* One revision of a job. Its spec, or an edited copy of that, can be applied as it is. */
typedef struct {
    size_t struct_size;
    const topod_job_spec *spec;
    uint64_t revision;
    uint32_t rank_count;
    const topod_parallelism *parallelism; /* with every size filled in */
    const topod_axis *const *axes;
    size_t axis_count;
    int64_t update_unix_ms;
    const char *updated_by;
    const char *comment;
} topod_job;

/* ---- Queries ---- */

/* A call reads the members that apply to it, so one query serves for all of a worker's calls. */
typedef struct {
    size_t struct_size;
    const char *job;
    uint64_t revision; /* 0 for the newest */
    /* The worker: a device such as "gpu07/3", or without one a rank. */
    const char *device;
    uint32_t rank;
    bool list_ranks; /* list the members of groups, as well as their strides */
    bool wait;       /* topod_get_rank: wait for the job to exist and, by device, to have hosts */
    bool newest;     /* have a replica check with its store that it is up to date */
    topod_axis_kind kind;       /* for groups, in place of `axes` */
    const char *const *tensors; /* topod_get_shards: these alone. None for all */
    size_t tensor_count;
    uint64_t timeout_ms; /* 0 for the client's */
} topod_query;

/* Sets the job, revision and rank of `query` to those that `topoctl exec` gave this process. */
TOPOD_API bool topod_query_from_environment(topod_query *query, topod_error *error);

typedef struct {
    size_t struct_size;
    uint32_t size;
    uint32_t step;
} topod_stride;

/* A worker's collective group. Its members are first_rank plus the sum of i * step, for every
 * i < size of each stride, slowest first. */
typedef struct {
    size_t struct_size;
    const char *name;
    uint32_t id; /* the `color` of ncclCommSplit and MPI_Comm_split */
    uint32_t size;
    uint32_t index; /* the worker's position in it: their `key` */
    uint32_t first_rank;
    const topod_stride *const *strides;
    size_t stride_count;
    const uint32_t *ranks; /* with list_ranks */
    size_t rank_count;
} topod_group;

typedef struct {
    size_t struct_size;
    uint64_t revision;
    uint32_t rank;
    uint32_t rank_count;
    const topod_parallelism *parallelism;
    const topod_group *const *groups; /* one for each axis of the job */
    size_t group_count;
    const char *device;
    /* These five are empty and 0 where hosts are not known. */
    const char *host;
    uint32_t local_rank;
    uint32_t local_rank_count;
    uint32_t node_rank;
    uint32_t node_count;
    /* What it holds of the model, ascending. */
    const uint32_t *layers;
    size_t layer_count;
    const uint32_t *experts;
    size_t expert_count;
} topod_rank;

/* A worker's whole place in the job. */
TOPOD_API const topod_rank *topod_get_rank(topod_client *client, const topod_query *query,
                                           topod_error *error);

/* The one of `rank->groups` that is named `axis`, or NULL. */
TOPOD_API const topod_group *topod_find_group(const topod_rank *rank, const char *axis);

typedef struct {
    size_t struct_size;
    uint64_t revision;
    /* All the groups, in XLA's form: arange(n).reshape(dims).transpose(perm), cut into groups. */
    int64_t num_replica_groups;
    int64_t num_devices_per_group;
    const int64_t *iota_reshape_dims;
    size_t iota_dim_count;
    const int32_t *iota_transpose_perm;
    size_t iota_perm_count;
    const topod_replica_group *const *replica_groups; /* topod_get_groups, with list_ranks */
    size_t replica_group_count;
    const topod_group *group; /* topod_get_group */
} topod_groups;

/* The groups of `axes`, such as "dp,tp", slowest first; for NULL, of the query's `kind`. */
TOPOD_API const topod_groups *topod_get_groups(topod_client *client, const topod_query *query,
                                               const char *axes, topod_error *error);

/* The same, with the group of the query's worker. */
TOPOD_API const topod_groups *topod_get_group(topod_client *client, const topod_query *query,
                                              const char *axes, topod_error *error);

/* A rectangle of the global tensor, and where it lies in the shard. */
typedef struct {
    size_t struct_size;
    size_t dim_count; /* of each array */
    const uint64_t *offset;
    const uint64_t *shape;
    const uint64_t *local_offset;
} topod_box;

/* What one rank holds of one tensor. */
typedef struct {
    size_t struct_size;
    const char *tensor;
    const char *dtype;
    uint32_t rank;
    size_t dim_count;            /* of each shape */
    const uint64_t *local_shape; /* the buffer to allocate. What no box covers is padding */
    const uint64_t *global_shape;
    const topod_box *const *boxes;
    size_t box_count;
} topod_shard;

typedef struct {
    size_t struct_size;
    uint64_t revision;
    const topod_shard *const *shards;
    size_t shard_count;
} topod_shards;

/* What the query's worker holds of each tensor. */
TOPOD_API const topod_shards *topod_get_shards(topod_client *client, const topod_query *query,
                                               topod_error *error);

typedef struct {
    size_t struct_size;
    uint64_t revision;
    const char *name;
    const uint64_t *global_shape;
    size_t dim_count;
    const topod_split *const *splits;
    size_t split_count;
    const topod_shard *const *shards; /* by ascending rank */
    size_t shard_count;
    uint64_t total_elements;
    const topod_replica_group *const *device_groups;
    size_t device_group_count;
} topod_tensor;

/* What each rank holds of one of the job's tensors; and would hold of one that it lacks. */
TOPOD_API const topod_tensor *topod_get_tensor(topod_client *client, const topod_query *query,
                                               const char *name, topod_error *error);
TOPOD_API const topod_tensor *topod_place_tensor(topod_client *client, const topod_query *query,
                                                 const topod_tensor_spec *spec, topod_error *error);

typedef struct {
    size_t struct_size;
    uint64_t revision;
    const topod_device_configuration *configuration; /* with hosts replaced */
    const topod_host_group *const *hosts;            /* only where some have a location */
    size_t host_group_count;
} topod_devices;

TOPOD_API const topod_devices *topod_get_devices(topod_client *client, const topod_query *query,
                                                 topod_error *error);

/* What one rank of the new revision keeps and fetches. */
typedef struct {
    size_t struct_size;
    uint32_t rank;
    int32_t from_rank; /* the rank that its device had before, or -1 */
    const char *device;
    uint64_t moved_bytes;
    uint64_t kept_bytes;
    uint64_t checkpoint_bytes;
} topod_rank_movement;

typedef enum {
    TOPOD_SOURCE_UNSPECIFIED = 0,
    TOPOD_SOURCE_KEPT = 1, /* the worker's own device, though perhaps elsewhere in its buffer */
    TOPOD_SOURCE_DEVICE = 2,
    TOPOD_SOURCE_CHECKPOINT = 3
} topod_transfer_source;

/* One box of a worker's new shard, and where it comes from. */
typedef struct {
    size_t struct_size;
    const char *tensor;
    const topod_box *box;
    uint64_t bytes;
    topod_transfer_source source;
    /* Unless it comes from the checkpoint: its holder in the old revision, and its place there. */
    uint32_t source_rank;
    const char *source_device;
    const uint64_t *source_offset;
    size_t source_offset_count;
} topod_transfer;

typedef struct {
    size_t struct_size;
    uint64_t revision;
    uint64_t from_revision;
    uint32_t moved_ranks;
    uint64_t moved_bytes;
    uint64_t kept_bytes;
    uint64_t checkpoint_bytes;
    const topod_rank_movement *const *ranks; /* every rank, or the worker's own */
    size_t rank_count;
    const topod_transfer *const *transfers; /* topod_plan_transfers */
    size_t transfer_count;
} topod_reshard;

/* How to get from the shards of `from_revision` to those of the query's revision: the sums of every
 * rank; and the transfers of the query's worker. */
TOPOD_API const topod_reshard *topod_plan_reshard(topod_client *client, const topod_query *query,
                                                  uint64_t from_revision, topod_error *error);
TOPOD_API const topod_reshard *topod_plan_transfers(topod_client *client, const topod_query *query,
                                                    uint64_t from_revision, topod_error *error);

/* ---- Jobs and their changes ---- */

/* How to make a change. A call refuses a member that it cannot honour. NULL is all defaults. */
typedef struct {
    size_t struct_size;
    uint64_t expected_revision; /* not 0: ABORTED unless this is the job's newest */
    bool create_only;           /* apply: ALREADY_EXISTS if there is such a job */
    bool dry_run;               /* apply and rollback: check and answer, but store nothing */
    bool force;                 /* apply, rollback and delete: even with hosts present */
    const char *comment;        /* all but delete */
    const char *request_id;     /* to make a repeat of the whole call safe. By default random */
    uint64_t timeout_ms;        /* 0 for the client's */
} topod_change;

/* What going from one revision to another moves. */
typedef struct {
    size_t struct_size;
    uint32_t moved_ranks;
    uint64_t moved_bytes;
    uint64_t kept_bytes;
    uint64_t checkpoint_bytes;
    const char *not_counted; /* not empty: why the bytes were not counted */
} topod_movement;

typedef struct {
    size_t struct_size;
    const topod_job *job;
    bool changed;
    const char *const *warnings;
    size_t warning_count;
    const topod_movement *movement; /* for a dry run that would change a job */
    const char *disturbs;           /* the hosts present that it disturbs, in a sentence */
} topod_applied;

/* Creates or replaces a job, whole or not at all. */
TOPOD_API const topod_applied *topod_apply_job(topod_client *client, const topod_job_spec *spec,
                                               const topod_change *change, topod_error *error);

/* Applies the spec of an earlier revision again, as a new revision. */
TOPOD_API const topod_applied *topod_rollback_job(topod_client *client, const char *job,
                                                  uint64_t revision, const topod_change *change,
                                                  topod_error *error);

TOPOD_API bool topod_delete_job(topod_client *client, const char *job, const topod_change *change,
                                topod_error *error);

/* `revision` 0 is the newest. */
TOPOD_API const topod_job *topod_get_job(topod_client *client, const char *job, uint64_t revision,
                                         topod_error *error);

/* Of each spec, it has only the name. */
typedef struct {
    size_t struct_size;
    const topod_job *const *jobs;
    size_t job_count;
} topod_jobs;

/* Every job, by name; and the revisions of one that are kept, newest first. */
TOPOD_API const topod_jobs *topod_list_jobs(topod_client *client, topod_error *error);
TOPOD_API const topod_jobs *topod_list_revisions(topod_client *client, const char *job,
                                                 topod_error *error);

/* A piece of a backup. A job's entries are consecutive. */
typedef struct {
    size_t struct_size;
    const char *job;
    uint64_t revision;
    const uint8_t *data; /* opaque */
    size_t size;
    bool last; /* of its job */
} topod_backup_entry;

/* `entry` lasts until it returns. False stops the backup, which then fails with CANCELLED. */
typedef bool (*topod_backup_fn)(const topod_backup_entry *entry, void *user);

/* Gives `each` every entry of a backup of all jobs, on this thread. The time-out is for each entry.
 * After a failure, discard them all: a backup shows one moment, so it cannot be resumed. */
TOPOD_API bool topod_backup(topod_client *client, topod_backup_fn each, void *user,
                            topod_error *error);

typedef struct {
    size_t struct_size;
    bool changed; /* false if the job was already there */
    uint32_t revision_count;
    uint64_t revision;
} topod_restored;

/* Brings back one job, whole or not at all, from all its entries. It can be repeated. */
TOPOD_API const topod_restored *topod_restore_job(topod_client *client,
                                                  const topod_backup_entry *const *entries,
                                                  size_t entry_count, topod_error *error);

/* ---- Streams ----
 *
 * A stream has a thread of its own, which blocks every signal, keeps the connection alive, and
 * holds only the latest state. A join or a watch reconnects by itself, to any replica, for as long
 * as it takes.
 *
 * Each topod_next_* gives the latest state that it has not given yet. If there is none within
 * `timeout_ms`, which may be 0, it fails with DEADLINE_EXCEEDED and the stream is still good. Any
 * other failure is final. */

typedef struct topod_stream topod_stream;

/* For poll(): readable when a topod_next_* may have news. Do not read or close it. */
TOPOD_API int topod_stream_fd(const topod_stream *stream);

/* Ends the stream, and makes every wait for it, in any thread, fail with CANCELLED. */
TOPOD_API void topod_stream_cancel(topod_stream *stream);

/* Ends and frees it, once no other thread is using it. A host leaves its job. Harmless for NULL. */
TOPOD_API void topod_stream_close(topod_stream *stream);

/* ---- Hosts ---- */

/* A size that a host relies on: that of an axis, or "ranks". */
typedef struct {
    size_t struct_size;
    const char *name;
    uint32_t size;
} topod_expectation;

typedef struct {
    size_t struct_size;
    const char *name;    /* by default this machine's */
    const char *address; /* where other hosts reach it; by default its name */
    uint32_t devices;    /* 0: as many as the job lists for it, or else 1 */
    uint32_t max_restarts;
    const char *const *location; /* outermost first */
    size_t location_count;
    const char *fingerprint; /* must be that of the hosts present */
    const topod_expectation *const *expect;
    size_t expect_count;
    bool wait; /* within the client's time-out, wait for the job to exist */
    /* Other names, by which a job that lists its hosts may know it. */
    const char *const *aliases;
    size_t alias_count;
    uint32_t ordinal; /* its index in its scheduler's job, from 1 */
} topod_host;

typedef struct {
    size_t struct_size;
    bool ready; /* every rank has a host that is present, or has finished */
    uint32_t present_ranks;
    const char *summary; /* "16/24 ranks; missing gpu10 (ranks 16-23)" */
} topod_readiness;

typedef enum {
    TOPOD_RUN_NONE = 0,
    TOPOD_RUN_RUNNING = 1,
    TOPOD_RUN_RESTARTING = 2,
    TOPOD_RUN_SUCCEEDED = 3,
    TOPOD_RUN_FAILED = 4,
    TOPOD_RUN_STOPPED = 5 /* its replica is no longer part of the job */
} topod_run_state;

/* Why an attempt ended. */
typedef enum {
    TOPOD_OUTCOME_NONE = 0, /* it has not */
    TOPOD_OUTCOME_SUCCEEDED = 1,
    TOPOD_OUTCOME_PLANNED = 2, /* the job changed, or grew back */
    TOPOD_OUTCOME_WORKER_FAILED = 3,
    TOPOD_OUTCOME_HUNG = 4,
    TOPOD_OUTCOME_HOST_LOST = 5,
    TOPOD_OUTCOME_HOST_LEFT = 6, /* it was told to shut down */
    TOPOD_OUTCOME_ABANDONED = 7, /* every host went */
    TOPOD_OUTCOME_SUPERSEDED = 8 /* every host went, and the job was launched again */
} topod_outcome;

typedef enum {
    TOPOD_HANG_KIND_UNSPECIFIED = 0,
    TOPOD_HANG_KIND_BEHIND = 1,   /* the ranks at fault are waited for, and wait for nobody */
    TOPOD_HANG_KIND_MISMATCH = 2, /* members of one group entered different collectives */
    TOPOD_HANG_KIND_DEADLOCK = 3, /* the ranks at fault wait for one another */
    TOPOD_HANG_KIND_STUCK = 4     /* a collective does not end, and no rank is missing from it */
} topod_hang_kind;

/* Why an attempt stopped making progress. */
typedef struct {
    size_t struct_size;
    topod_hang_kind kind;
    const uint32_t *ranks; /* at fault, the likeliest first */
    size_t rank_count;
    const char *host;          /* that of the first */
    const char *waiting_ranks; /* "0-2,4-63"; a long list ends with "..." */
    const char *group;         /* where the first is waited for: "tp", "world", or "" */
    const char *group_ranks;
    const char *collective; /* "barrier #41", "recv" or "step 12" */
    uint64_t waited_ms;
    const char *summary;
} topod_hang;

/* A job's latest launch of all its workers, and the restarts of that. */
typedef struct {
    size_t struct_size;
    const char *id;
    topod_run_state state;
    uint32_t restart_count;
    uint32_t max_restarts;
    uint32_t master_port;
    const char *master_address; /* without brackets */
    uint64_t attempt;
    uint64_t revision;
    const char *cause; /* why the last attempt that failed did so */
    const char *failed_host;
    uint32_t exit_code;
    int64_t start_unix_ms;
    int64_t end_unix_ms;
    const uint32_t *failed_ranks; /* these and `outcome` go with `cause` */
    size_t failed_rank_count;
    topod_outcome outcome;
    uint32_t planned_restarts; /* not in restart_count */
    int64_t attempt_start_unix_ms;
    const uint32_t *ports; /* an engine's, at master_address */
    size_t port_count;
    uint32_t replica;       /* with independent replicas: its index on the dp axis */
    const topod_hang *hang; /* with TOPOD_OUTCOME_HUNG */
} topod_run;

/* What a launcher should do now. A host that launches nothing can ignore it. */
typedef enum {
    TOPOD_STEP_UNSPECIFIED = 0,
    TOPOD_STEP_WAIT = 1,   /* stop any workers, then report READY for `attempt` */
    TOPOD_STEP_RUN = 2,    /* start the workers of `attempt`, once, and report how they end */
    TOPOD_STEP_FINISH = 3, /* leave: the work is done */
    TOPOD_STEP_FAIL = 4    /* stop any workers and leave: the run has failed */
} topod_step;

/* A host's place in one independent replica. The counts and node_rank are the replica's. */
typedef struct {
    size_t struct_size;
    uint64_t revision;
    const uint32_t *ranks;
    const char *const *devices;
    size_t local_rank_count;
    uint32_t rank_count;
    uint32_t node_rank;
    uint32_t node_count;
    topod_step step;
    uint64_t attempt;
    const topod_run *run; /* says which replica it is */
} topod_replica_order;

/* A host's place in a job. */
typedef struct {
    size_t struct_size;
    uint64_t revision;
    const char *host; /* as the job spells it */
    /* By local rank. None for a spare, or until ranks are dealt. */
    const uint32_t *ranks;
    const char *const *devices;
    size_t local_rank_count;
    bool spare;
    uint32_t rank_count;
    uint32_t node_rank;
    uint32_t node_count;
    const topod_readiness *readiness;
    topod_step step;
    uint64_t attempt;
    const topod_run *run;
    const topod_replica_order *const *replicas; /* the independent ones that have ranks here */
    size_t replica_count;
    const char *const *warnings; /* about the way in which ranks were dealt */
    size_t warning_count;
    const char *store_trouble; /* why the daemon cannot record what hosts report */
    const char *dismissal;     /* an operator has taken the host out; the stream ends next */
} topod_membership;

/* Joins `job` as a host, for which NULL is all defaults, and returns once it is admitted. The host
 * is present until the stream is closed or the process ends. */
TOPOD_API topod_stream *topod_join(topod_client *client, const char *job, const topod_host *host,
                                   topod_error *error);

TOPOD_API const topod_membership *topod_next_membership(topod_stream *join, uint64_t timeout_ms,
                                                        topod_error *error);

/* Gives the latest state as soon as that is ready. A time-out's message says who is missing. */
TOPOD_API const topod_membership *topod_wait_ready(topod_stream *join, uint64_t timeout_ms,
                                                   topod_error *error);

typedef enum {
    TOPOD_WORKERS_UNSPECIFIED = 0,
    TOPOD_WORKERS_READY = 1,
    TOPOD_WORKERS_RUNNING = 2,
    TOPOD_WORKERS_SUCCEEDED = 3,
    TOPOD_WORKERS_FAILED = 4,
    TOPOD_WORKERS_UNFIT = 5 /* in place of READY: the host is to have no ranks, for `cause` */
} topod_worker_state;

typedef struct {
    size_t struct_size;
    uint64_t attempt; /* from the membership that this answers */
    topod_worker_state state;
    uint32_t master_port; /* with READY: a free port on this host */
    const char *cause;    /* with FAILED, as is the exit code */
    uint32_t exit_code;
    const uint32_t *failed_ranks; /* with FAILED, as are the next three */
    size_t failed_rank_count;
    int64_t failed_unix_ms;
    bool secondary;        /* they seem only to have lost their peers */
    bool leaving;          /* the host has been told to shut down */
    const uint32_t *ports; /* with READY: further free ports, for an engine */
    size_t port_count;
} topod_worker_report;

/* For launchers: says how this host's workers stand. It does not wait for the daemon. */
TOPOD_API bool topod_report(topod_stream *join, const topod_worker_report *report,
                            topod_error *error);

typedef struct {
    size_t struct_size;
    const char *job;
    uint64_t revision;
    uint32_t rank_count;
    bool ready;
    const topod_run *run;
    const char *resume_token;
    const topod_run *const *replicas; /* the run of each independent replica */
    size_t replica_count;
} topod_job_state;

/* Follows a job's revision, readiness and run, until it is deleted. The first state is the present
 * one; with the `resume_token` of an earlier state, it is the first that differs from that. */
TOPOD_API topod_stream *topod_watch(topod_client *client, const char *job, const char *resume_token,
                                    topod_error *error);

TOPOD_API const topod_job_state *topod_next_job_state(topod_stream *watch, uint64_t timeout_ms,
                                                      topod_error *error);

typedef struct {
    size_t struct_size;
    uint32_t count;
    bool truncated;
    const char *names; /* "gpu[01-08,12]" */
    const char *ranks; /* "0-63,88-95" */
} topod_host_set;

typedef struct {
    size_t struct_size;
    const char *host;
    const char *reason;
    int64_t unix_ms;
    bool second_claimant; /* another process was present as the host, which is not refused */
} topod_refusal;

/* The rank that is usually last into collectives. */
typedef struct {
    size_t struct_size;
    uint32_t rank;
    const char *host;
    uint32_t waiting_percent; /* of its time, roughly */
    uint32_t others_waiting_percent;
} topod_straggler;

typedef struct {
    size_t struct_size;
    uint64_t revision;
    uint32_t rank_count;
    bool assigned; /* every rank has a host */
    const topod_readiness *readiness;
    const topod_host_set *present;
    const topod_host_set *missing;
    const topod_host_set *unknown; /* not heard from since a daemon started, a moment ago */
    const topod_host_set *done;
    const topod_host_set *spare;
    const topod_host_set *refused;
    const topod_refusal *const *refusals;
    size_t refusal_count;
    const topod_run *run;
    const char *fingerprint;
    const topod_run *const *replicas; /* the run of each independent replica */
    size_t replica_count;
    const char *const *warnings;
    size_t warning_count;
    const topod_refusal *const *displaced; /* hosts whose ranks the daemon gave to a spare */
    size_t displaced_count;
    const topod_straggler *const *stragglers; /* of the running attempts that have one */
    size_t straggler_count;
} topod_status;

TOPOD_API const topod_status *topod_get_status(topod_client *client, const char *job,
                                               topod_error *error);

/* One start of a run's workers. */
typedef struct {
    size_t struct_size;
    const char *run_id;
    uint64_t attempt;
    uint64_t revision;
    int64_t start_unix_ms;
    int64_t end_unix_ms; /* 0 while it runs */
    topod_outcome outcome;
    uint32_t replica;
    const char *cause;
    const char *failed_host;
    const uint32_t *failed_ranks;
    size_t failed_rank_count;
    const topod_hang *hang; /* with TOPOD_OUTCOME_HUNG */
} topod_attempt;

/* What the attempts with one outcome add up to, since the job was made. */
typedef struct {
    size_t struct_size;
    topod_outcome outcome;
    uint32_t replica;
    uint64_t count;
    uint64_t lost_ms; /* from their ends until the same run had started again */
} topod_outcome_total;

typedef struct {
    size_t struct_size;
    const topod_attempt *const *attempts; /* the latest, newest first */
    size_t attempt_count;
    const topod_outcome_total *const *totals;
    size_t total_count;
    bool independent_replicas;
} topod_runs;

TOPOD_API const topod_runs *topod_list_runs(topod_client *client, const char *job,
                                            topod_error *error);

typedef struct {
    size_t struct_size;
    uint64_t revision;
    const char *old_host;
    const char *new_host;
    const char *ranks; /* those that moved: "16-23" */
    const char *const *warnings;
    size_t warning_count;
} topod_replaced;

/* Gives the ranks of `old_host` to `new_host`, or for NULL to the nearest spare. */
TOPOD_API const topod_replaced *topod_replace_host(topod_client *client, const char *job,
                                                   const char *old_host, const char *new_host,
                                                   const topod_change *change, topod_error *error);

/* In a worker: says that it has reached `step`. Under `topoctl exec --hang-timeout`, a rank that
 * stays for that long at a step that others have passed fails the attempt. Elsewhere this does
 * nothing. It needs no client, waits for at most a second, and may be called from any thread. */
TOPOD_API void topod_progress(uint64_t step);

/* ---- Health ---- */

typedef enum {
    TOPOD_HEALTH_UNKNOWN = 0,
    TOPOD_HEALTH_SERVING = 1,
    TOPOD_HEALTH_NOT_SERVING = 2,
    TOPOD_HEALTH_SERVICE_UNKNOWN = 3
} topod_serving_status;

typedef struct {
    size_t struct_size;
    topod_serving_status status;
} topod_health;

typedef struct {
    size_t struct_size;
    const char *service;
    topod_serving_status status;
} topod_service_health;

typedef struct {
    size_t struct_size;
    const topod_service_health *const *services;
    size_t service_count;
} topod_health_list;

/* These ask one daemon: whichever answers. A `service` of NULL or "" is the whole daemon. */
TOPOD_API const topod_health *topod_check_health(topod_client *client, const char *service,
                                                 topod_error *error);
TOPOD_API const topod_health_list *topod_list_health(topod_client *client, topod_error *error);

/* It does not reconnect: losing that daemon ends it with UNAVAILABLE. */
TOPOD_API topod_stream *topod_watch_health(topod_client *client, const char *service,
                                           topod_error *error);
TOPOD_API const topod_health *topod_next_health(topod_stream *watch, uint64_t timeout_ms,
                                                topod_error *error);

#ifdef __cplusplus
}
#endif

#endif
