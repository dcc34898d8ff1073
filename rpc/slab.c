#include "rpc/slab.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define PLOT_SIZE ((size_t)28 << 10)
#define SMALL_PART ((size_t)(12 << 10) - 256) /* the frame buffer starts here */
#define ALIGNMENT _Alignof(max_align_t)

/* One to a mapping, AddressSanitizer's builds fault on a plot that is used after it is freed. */
#define PLOTS_A_MAPPING (RPC_RECYCLE ? 64 : 1)
#define MAPPING_SIZE (PLOTS_A_MAPPING * PLOT_SIZE)

typedef struct {
    topo_list link;
    rpc_slab *slab;
    char *start;
    size_t touched; /* plots; the rest have never been used */
    size_t in_use;
    rpc_plot *freed;
} mapping;

struct rpc_plot {
    mapping *home;
    rpc_pool *pool;
    rpc_plot *next_freed;
    size_t used; /* of the small part */
    bool has_large;
};

void rpc_slab_init(rpc_slab *slab, rpc_pool *pool) {
    topo_list_init(&slab->roomy);
    slab->pool = pool;
}

static bool add_mapping(rpc_slab *slab) {
    mapping *added = malloc(sizeof *added);
    char *start =
        added ? mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
              : MAP_FAILED;
    if (start == MAP_FAILED) {
        free(added);
        return false;
    }
    madvise(start, MAPPING_SIZE, MADV_NOHUGEPAGE); /* or untouched pages would cost memory too */
    *added = (mapping){.slab = slab, .start = start};
    topo_list_append(&slab->roomy, &added->link);
    return true;
}

static void remove_mapping(mapping *unused) {
    topo_list_remove(&unused->link);
    munmap(unused->start, MAPPING_SIZE);
    free(unused);
}

void rpc_slab_fini(rpc_slab *slab) {
    TOPO_LIST_FOREACH (link, &slab->roomy)
        remove_mapping(TOPO_CONTAINER_OF(link, mapping, link));
}

static size_t aligned(size_t size) {
    return (size + ALIGNMENT - 1) & ~(ALIGNMENT - 1);
}

rpc_plot *rpc_plot_new(rpc_slab *slab) {
    if (topo_list_empty(&slab->roomy) && !add_mapping(slab))
        return NULL;
    mapping *home = TOPO_CONTAINER_OF(slab->roomy.next, mapping, link);
    rpc_plot *plot = home->freed;
    if (plot)
        home->freed = plot->next_freed;
    else
        plot = (rpc_plot *)(void *)(home->start + home->touched++ * PLOT_SIZE);
    if (++home->in_use == PLOTS_A_MAPPING)
        topo_list_remove(&home->link);
    *plot = (rpc_plot){.home = home, .pool = slab->pool, .used = aligned(sizeof *plot)};
    return plot;
}

void rpc_plot_free(rpc_plot *plot) {
    if (!plot)
        return;
    mapping *home = plot->home;
    topo_list *roomy = &home->slab->roomy;
    plot->next_freed = home->freed;
    home->freed = plot;
    if (home->in_use-- == PLOTS_A_MAPPING)
        topo_list_append(roomy, &home->link);
    /* The last one stays, so that a lone client that comes and goes does not map it each time. */
    if (!home->in_use && (roomy->next != roomy->prev || !RPC_RECYCLE))
        remove_mapping(home);
}

void *rpc_plot_carve(rpc_plot *plot, size_t size) {
    char *start = (char *)plot;
    if (size < SMALL_PART - plot->used) {
        char *block = start + plot->used;
        plot->used += aligned(size);
        return block;
    }
    if (size < SMALL_PART || size > PLOT_SIZE - SMALL_PART || plot->has_large)
        return NULL;
    plot->has_large = true;
    return start + SMALL_PART;
}

/* How many of the plot's bytes lie from `block` on; 0 if it is not the plot's. */
static size_t rest_of_plot(const rpc_plot *plot, const void *block) {
    size_t offset = (uintptr_t)block - (uintptr_t)plot;
    return offset < PLOT_SIZE ? PLOT_SIZE - offset : 0;
}

static void *h2_malloc(size_t size, void *user) {
    rpc_plot *plot = user;
    void *block = rpc_plot_carve(plot, size);
    return block ? block : rpc_pool_alloc(plot->pool, size);
}

static void h2_free(void *block, void *user) {
    rpc_plot *plot = user;
    if (!rest_of_plot(plot, block))
        rpc_pool_free(plot->pool, block);
}

static void *h2_calloc(size_t count, size_t size, void *plot) {
    size_t total;
    void *block = __builtin_mul_overflow(count, size, &total) ? NULL : h2_malloc(total, plot);
    return block ? memset(block, 0, total) : NULL;
}

static void *h2_realloc(void *block, size_t size, void *plot) {
    size_t rest = rest_of_plot(plot, block);
    if (block && !rest)
        return realloc(block, size);
    void *moved = h2_malloc(size, plot);
    return moved && block ? memmove(moved, block, TOPO_MIN(size, rest)) : moved;
}

nghttp2_mem rpc_plot_allocator(rpc_plot *plot) {
    return (nghttp2_mem){plot, h2_malloc, h2_free, h2_calloc, h2_realloc};
}
