/* Specs for tests, made to order or at random, and the queries that most tests need. Everything
 * lies in one arena, which `specs_reset` empties. */
#pragma once

#include "tests/unit/test.h"
#include "topology/query.h"

typedef Topod__V1__JobSpec JobSpec;
typedef Topod__V1__TensorSpec TensorSpec;
typedef Topod__V1__Split Split;
typedef Topod__V1__Shard Shard;
typedef Topod__V1__Box Box;

extern topo_arena specs_arena;

/* Frees all specs and replies, and starts the random numbers again from `seed`. */
void specs_reset(uint64_t seed);
uint32_t below(uint32_t bound);

void *new_message(const ProtobufCMessageDescriptor *type);
#define NEW(name) new_message(&topod__v1__##name##__descriptor)

/* Adds a zeroed item to the repeated field of a message, and gives that item. */
void *grown(void *items, size_t count, size_t size);
#define ADD(message, field)                                                                        \
    ((message)->field = grown((message)->field, (message)->n_##field, sizeof *(message)->field),   \
     &(message)->field[(message)->n_##field++])

#define TEXT(...) topo_arena_printf(&specs_arena, __VA_ARGS__)

/* With an empty model. */
JobSpec *vllm_spec(uint32_t tp, uint32_t pp, uint32_t dp);
Topod__V1__HostGroup *add_hosts(JobSpec *spec, char *names, uint32_t devices_per_host);
TensorSpec *add_tensor(JobSpec *spec, char *name, size_t dims, const uint64_t *shape);
Split *add_split(TensorSpec *tensor, int32_t dim, char *axis);
void add_replacement(Topod__Store__V1__Assignment *assignment, char *old_host, char *new_host);

/* A layout of any style that compiles, with at most `max_ranks`. */
JobSpec *random_layout(uint32_t max_ranks);

/* Deals so many layers and experts in some way that compiles. */
void random_partitions(JobSpec *spec, uint32_t layers, uint32_t experts);

/* Gives `tensor` new splits, which are well formed but may not suit its shape or each other. */
void random_splits(TensorSpec *tensor, const topo_job *job);

bool compiles(const JobSpec *spec);
topo_job *compile(const JobSpec *spec);

topo_query query_of(const topo_job *job);
Topod__V1__Worker *worker_of(uint32_t rank);
Topod__V1__GetRankResponse ask_rank(const topo_job *job, uint32_t rank);

/* All of a rank's shards, from pages of a random size. */
Topod__V1__GetShardsResponse ask_shards(const topo_job *job, uint32_t rank);

uint64_t product(const uint64_t *numbers, size_t count);

/* The row-major position, in an array of `shape`, of element `index` of a box at `offset`. */
uint64_t position_in(const uint64_t *shape, const uint64_t *offset, const Box *box, uint64_t index);
