/* A plot of memory for each of a server's connections. Internal to rpc/.
 *
 *   | page | page | page  | page | page | page | page |
 *   | small blocks ->   | nghttp2's frame buffer      |
 *
 * An idle connection is mostly nghttp2's tables and its 16 KiB frame buffer, of which only the
 * first bytes are ever touched. From malloc they straddle four pages, and grow a thread's heap by
 * three system calls. Laid out so, they touch three pages, and 64 connections cost one mapping.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "base/list.h"
#include "rpc/pool.h"

typedef struct rpc_plot rpc_plot;

typedef struct {
    topo_list roomy; /* the mappings that have a free plot */
    rpc_pool *pool;
} rpc_slab;

void rpc_slab_init(rpc_slab *slab, rpc_pool *pool);

/* Its plots must be gone. */
void rpc_slab_fini(rpc_slab *slab);

TOPO_MUST_USE rpc_plot *rpc_plot_new(rpc_slab *slab);

/* Takes NULL. */
void rpc_plot_free(rpc_plot *plot);

/* Unset bytes that last as long as the plot; NULL once it has no room for them. */
void *rpc_plot_carve(rpc_plot *plot, size_t size);

/* Carves for as long as it can, and then turns to the pool. */
nghttp2_mem rpc_plot_allocator(rpc_plot *plot);
