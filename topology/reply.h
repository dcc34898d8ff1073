/* What the answers to queries share: the filling of a page, and the limits on a reply. */
#pragma once

#include "topology/page.h"
#include "topology/query.h"
#include "topology/shard.h"

/* Work is counted in bytes of reply, or steps that take about as long. Returns false if the query
 * asked to be spared this much. */
TOPO_MUST_USE bool topo_query_affords(const topo_query *query, size_t work);

/* Returns `allocation`. If that is NULL, the query has failed. */
void *topo_query_allocated(const topo_query *query, void *allocation);

#define TOPO_QUERY_NEW(query, type, count)                                                         \
    ((type *)topo_query_allocated(query, TOPO_ARENA_NEW((query)->arena, type, count)))

/* The name of a device, in the query's arena. */
TOPO_MUST_USE char *topo_query_device_name(const topo_query *query, const topo_devices *devices,
                                           uint32_t device);

/* The name of an instance, which may lie in the query's arena. */
TOPO_MUST_USE char *topo_query_instance_name(const topo_query *query, topo_instance instance);

#define TOPO_BOX_NUMBERS 3

/* Makes `box` of one run for each dimension. It points to `numbers`, which has room for
 * TOPO_BOX_NUMBERS for each. */
void topo_box_init(Topod__V1__Box *box, const topo_run *runs, size_t dims, uint64_t *numbers);

/* Instances as numbers that ascend in the model's order, for tokens. */
uint64_t topo_instance_key(const topo_model *model, topo_instance instance);

/* The way back. The layer and expert need not exist; the tensor is at most one past the last. */
topo_instance topo_instance_at(const topo_model *model, uint64_t key);

/* A page being filled. */
typedef struct {
    const topo_query *query;
    topo_page_key key;
    topo_page_position start;
    uint32_t page_size;
    size_t bytes;
    size_t work;
    void **items; /* for a repeated field of the reply */
    size_t count;
    size_t capacity;
    char *next_token; /* set once the page is full; empty before */
} topo_page;

/* The hash of a request starts from its method's name and its worker, which may be NULL. */
uint64_t topo_request_hash(const char *method, const Topod__V1__Worker *worker);

/* Starts an empty page at the position of `token`. */
TOPO_MUST_USE bool topo_page_open(topo_page *page, const topo_query *query, uint64_t request,
                                  uint32_t page_size, const char *token);

/* Asks for room for an item of at most `bytes`, which is at `position`. Returns where to put it.
 * Else returns NULL, and either the page is full and has its token, or the query has failed. A
 * page always has room for one item. */
TOPO_MUST_USE void **topo_page_add(topo_page *page, size_t bytes, topo_page_position position);

/* After a NULL from topo_page_add: whether that was the end of the page, rather than a failure. */
static inline bool topo_page_full(const topo_page *page) {
    return page->next_token && *page->next_token;
}
