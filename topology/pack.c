#include "topology/pack.h"

#include "topology/numbers.h"

/* A node's depth is the number of levels in its location, less one. Hosts come below them all. */
#define MAX_DEPTHS (TOPO_MAX_LOCATION + 1)

/* How often a wish that cannot be met in full is met for some of the ranks. It bounds the time. */
#define MAX_PARTIAL_WISHES 8

/* Each node at `depth` is to get a multiple of `block`. */
typedef struct {
    uint32_t block;
    size_t depth;
} wish;

/* For each depth, the number that its nodes get a multiple of. */
typedef struct {
    uint32_t at[MAX_DEPTHS];
} multiples;

typedef struct {
    topo_candidates pool;
    uint8_t *shared; /* for each host, the depths at which it is in one node with the one before */
    bool *used;
    size_t host_depth;
    wish wishes[1 + 2 * MAX_DEPTHS];
    size_t wish_count;
    int partial_wishes;
    uint32_t *order, *shares; /* the hosts taken so far, and their ranks */
    size_t taken;
    uint32_t ranks;
} packer;

static size_t node_end(const packer *p, size_t first, size_t depth) {
    size_t end = first + 1;
    while (end < p->pool.count && p->shared[end] > depth)
        end++;
    return end;
}

/* What the nodes at `depth` among the hosts from `first` to `end` can take. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as a location is long
static uint64_t capacity(const packer *p, const multiples *units, size_t first, size_t end,
                         size_t depth) {
    uint64_t sum = 0;
    for (size_t next; first < end; first = next) {
        next = node_end(p, first, depth);
        uint64_t own = depth < p->host_depth ? capacity(p, units, first, next, depth + 1)
                       : p->used[first]      ? 0
                                             : p->pool.at[first].devices;
        sum += own - own % units->at[depth];
    }
    return sum;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as a location is long
static void take(packer *p, const multiples *units, size_t first, size_t depth, uint32_t count) {
    for (size_t next; count; first = next) {
        next = node_end(p, first, depth);
        uint64_t room = capacity(p, units, first, next, depth);
        uint32_t share = (uint32_t)TOPO_MIN(room, count);
        count -= share;
        if (depth < p->host_depth) {
            take(p, units, first, depth + 1, share);
        } else if (share) {
            p->used[first] = true;
            p->order[p->taken] = (uint32_t)first;
            p->shares[p->taken++] = share;
            p->ranks += share;
        }
    }
}

static uint32_t room_for(const packer *p, const multiples *units, uint32_t count) {
    uint64_t room = capacity(p, units, 0, p->pool.count, 0);
    return (uint32_t)TOPO_MIN(room, count - count % units->at[0]);
}

static multiples with(const multiples *granted, const wish *asked) {
    multiples more = *granted;
    for (size_t depth = 0; depth <= asked->depth; depth++)
        more.at[depth] = topo_lcm(more.at[depth], asked->block);
    return more;
}

/* Takes hosts for `count` ranks, which fit with `granted`, and meets the wishes from `next` on. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as there are wishes
static void grant(packer *p, const multiples *granted, size_t next, uint32_t count) {
    if (next == p->wish_count) {
        take(p, granted, 0, 0, count);
        return;
    }
    const wish *asked = &p->wishes[next];
    multiples more = with(granted, asked);
    uint32_t fit = p->ranks % asked->block ? 0 : room_for(p, &more, count);
    if (fit == count) {
        grant(p, &more, next + 1, count);
        return;
    }
    if (fit && p->partial_wishes++ < MAX_PARTIAL_WISHES) {
        size_t taken = p->taken;
        grant(p, &more, next + 1, fit);
        if (room_for(p, granted, count - fit) == count - fit) {
            count -= fit;
        } else {
            p->ranks -= fit;
            while (p->taken > taken)
                p->used[p->order[--p->taken]] = false;
        }
    }
    grant(p, granted, next + 1, count);
}

static void find_nodes(packer *p) {
    const topo_candidate *hosts = p->pool.at;
    for (size_t i = 0; i < p->pool.count; i++)
        p->host_depth = TOPO_MAX(p->host_depth, TOPO_MIN(hosts[i].location_count, MAX_DEPTHS - 1));
    for (size_t i = 1; i < p->pool.count; i++) {
        size_t shared = topo_shared_levels(&hosts[i - 1], &hosts[i]);
        p->shared[i] =
            (uint8_t)(topo_same_domain(&hosts[i - 1], &hosts[i]) ? p->host_depth
                                                                 : TOPO_MIN(shared, p->host_depth));
    }
}

static void wish_deepest(packer *p, uint32_t block) {
    for (size_t depth = p->host_depth + 1; block > 1 && depth--;)
        p->wishes[p->wish_count++] = (wish){block, depth};
}

bool topo_pack(topo_blocks blocks, topo_candidates pool, uint32_t rank_count, topo_arena *arena,
               topo_candidates *out) {
    packer p = {
        .pool = pool,
        .shared = TOPO_ARENA_NEW(arena, uint8_t, pool.count),
        .used = TOPO_ARENA_NEW(arena, bool, pool.count),
        .order = TOPO_ARENA_NEW(arena, uint32_t, pool.count),
        .shares = TOPO_ARENA_NEW(arena, uint32_t, pool.count),
    };
    *out = (topo_candidates){TOPO_ARENA_NEW(arena, topo_candidate, pool.count)};
    if (!p.shared || !p.used || !p.order || !p.shares || !out->at)
        return false;
    find_nodes(&p);
    if (blocks.required > 1)
        p.wishes[p.wish_count++] = (wish){blocks.required, p.host_depth ? p.host_depth - 1 : 0};
    wish_deepest(&p, blocks.tensors);
    wish_deepest(&p, blocks.experts);
    multiples granted;
    for (size_t depth = 0; depth < MAX_DEPTHS; depth++)
        granted.at[depth] = 1;
    if (room_for(&p, &granted, rank_count) < rank_count)
        return true;
    /* The wishes that can be met in full come before those that can only be met in part. */
    for (size_t i = 0; i < p.wish_count; i++) {
        multiples more = with(&granted, &p.wishes[i]);
        if (room_for(&p, &more, rank_count) == rank_count)
            granted = more;
    }
    grant(&p, &granted, 0, rank_count);
    for (; out->count < p.taken; out->count++) {
        topo_candidate *host = &out->at[out->count];
        *host = pool.at[p.order[out->count]];
        if (out->count + 1 < p.taken)
            host->devices = p.shares[out->count];
    }
    return true;
}
