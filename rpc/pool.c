#include "rpc/pool.h"

#include <malloc.h>
#include <stdlib.h>

#define MAX_BLOCK_BYTES ((size_t)256 << 10)
#define MAX_BUF_CAPACITY 4096

static void *pop(rpc_pool *pool, size_t grains) {
    void *block = pool->blocks[grains];
    pool->blocks[grains] = *(void **)block;
    pool->block_bytes -= grains * RPC_POOL_GRAIN;
    return block;
}

void rpc_pool_fini(rpc_pool *pool) {
    for (size_t grains = 0; grains < TOPO_COUNT(pool->blocks); grains++)
        while (pool->blocks[grains])
            free(pop(pool, grains));
    while (pool->buf_count)
        topo_buf_fini(&pool->bufs[--pool->buf_count]);
}

void *rpc_pool_alloc(rpc_pool *pool, size_t size) {
    if (size > RPC_POOL_LARGEST)
        return malloc(size);
    size_t grains = size ? (size + RPC_POOL_GRAIN - 1) / RPC_POOL_GRAIN : 1;
    return pool->blocks[grains] ? pop(pool, grains) : malloc(grains * RPC_POOL_GRAIN);
}

void rpc_pool_free(rpc_pool *pool, void *block) {
    if (!block)
        return;
    size_t grains = malloc_usable_size(block) / RPC_POOL_GRAIN;
    size_t size = grains * RPC_POOL_GRAIN;
    if (!RPC_RECYCLE || !size || size > RPC_POOL_LARGEST ||
        pool->block_bytes + size > MAX_BLOCK_BYTES) {
        free(block);
        return;
    }
    *(void **)block = pool->blocks[grains];
    pool->blocks[grains] = block;
    pool->block_bytes += size;
}

void rpc_pool_return_buf(rpc_pool *pool, topo_buf *buf) {
    if (!buf->data && !buf->failed)
        return;
    if (buf->failed || buf->capacity > MAX_BUF_CAPACITY || pool->buf_count == RPC_POOL_BUFS) {
        topo_buf_fini(buf);
        return;
    }
    topo_buf_truncate(buf, 0);
    pool->bufs[pool->buf_count++] = *buf;
    *buf = (topo_buf){0};
}
