/* One loop's spare memory, so that a call in the steady state never reaches malloc. nghttp2 alone
 * makes about ten small allocations a call. All zeros is an empty pool. Internal to rpc/. */
#pragma once

#include "base/buf.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

/* Using a block again would hide its use after free from AddressSanitizer. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define RPC_RECYCLE 0
#else
#define RPC_RECYCLE 1
#endif

#define RPC_POOL_GRAIN 16
#define RPC_POOL_LARGEST 4096
#define RPC_POOL_BUFS 128

typedef struct {
    void *blocks[RPC_POOL_LARGEST / RPC_POOL_GRAIN + 1]; /* a list for each size */
    size_t block_bytes;
    topo_buf bufs[RPC_POOL_BUFS];
    size_t buf_count;
} rpc_pool;

void rpc_pool_fini(rpc_pool *pool);

/* As malloc and free. The blocks are malloc's, so either side may be swapped for the real one. */
TOPO_MUST_USE void *rpc_pool_alloc(rpc_pool *pool, size_t size);
void rpc_pool_free(rpc_pool *pool, void *block);

/* Gives `buf` some capacity, if it has none and there is some to spare. */
static inline void rpc_pool_lend_buf(rpc_pool *pool, topo_buf *buf) {
    if (!buf->data && pool->buf_count)
        *buf = pool->bufs[--pool->buf_count];
}

/* As topo_buf_fini. */
void rpc_pool_return_buf(rpc_pool *pool, topo_buf *buf);
