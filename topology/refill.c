#include "topology/refill.h"

#include <stdlib.h>
#include <string.h>

#include "topology/hostname.h"

/* ---- The nearest spares ---- */

static int compare_names(const void *a, const void *b) {
    return topo_natural_compare(((const topo_candidate *)a)->name,
                                ((const topo_candidate *)b)->name);
}

static uint64_t hash_levels(const topo_candidate *host, size_t levels) {
    uint64_t hash = 0;
    for (size_t i = 0; i < levels; i++)
        hash =
            topo_host_hash(hash, host->location[i], strnlen(host->location[i], TOPO_MAX_HOST_NAME));
    return hash;
}

/* A spare in the queue of those under the same switch. */
typedef struct queued {
    uint64_t key;
    topo_candidate *spare;
    struct queued *next;
} queued;

/* Fills the gaps of `size` ranks with spares that share `levels`. Those taken lose their names. */
static bool pair_up(topo_candidates hosts, topo_candidates spares, uint32_t size, size_t levels,
                    queued *links) {
    topo_map queues = {0};
    bool ok = true;
    for (size_t i = spares.count; ok && i--;) {
        topo_candidate *spare = &spares.at[i];
        if (!spare->name || spare->devices < size || spare->location_count < levels)
            continue;
        links[i] = (queued){hash_levels(spare, levels), spare};
        links[i].next = topo_map_get(&queues, &links[i].key, sizeof links[i].key);
        ok = topo_map_put(&queues, &links[i].key, sizeof links[i].key, &links[i]);
    }
    for (topo_candidate *gap = hosts.at; ok && queues.count && gap < hosts.at + hosts.count;
         gap++) {
        if (gap->name || gap->devices != size || gap->location_count < levels)
            continue;
        uint64_t key = hash_levels(gap, levels);
        queued *first = topo_map_remove(&queues, &key, sizeof key);
        if (!first)
            continue;
        *gap = *first->spare;
        if (gap + 1 < hosts.at + hosts.count)
            gap->devices = size;
        first->spare->name = NULL;
        ok = !first->next || topo_map_put(&queues, &first->next->key, sizeof key, first->next);
    }
    topo_map_fini(&queues);
    return ok;
}

bool topo_refill_nearest(topo_candidates hosts, topo_candidates *spares, topo_arena *arena) {
    queued *links = TOPO_ARENA_NEW(arena, queued, spares->count);
    if (!links)
        return false;
    qsort(spares->at, spares->count, sizeof *spares->at, compare_names);
    for (uint32_t above = UINT32_MAX, size = 0; above; above = size, size = 0) {
        size_t depth = 0;
        for (const topo_candidate *gap = hosts.at; gap < hosts.at + hosts.count; gap++) {
            if (!gap->name && gap->devices < above) {
                size = TOPO_MAX(size, gap->devices);
                depth = TOPO_MAX(depth, gap->location_count);
            }
        }
        for (size_t levels = depth + 1; size && levels--;)
            if (!pair_up(hosts, *spares, size, levels, links))
                return false;
    }
    size_t left = 0;
    for (size_t i = 0; i < spares->count; i++)
        if (spares->at[i].name)
            spares->at[left++] = spares->at[i];
    spares->count = left;
    return true;
}

/* ---- New hosts for whole blocks ---- */

typedef struct {
    const topo_goals *goals;
    const topo_refill_request *request;
    topo_arena *arena;
    topo_candidates paired, unpaired; /* the hosts with the nearest spares, and the other spares */
    topo_candidates best;
    topo_score best_score;
} refiller;

static bool new_list(topo_candidates *list, size_t room, topo_arena *arena) {
    *list = (topo_candidates){TOPO_ARENA_NEW(arena, topo_candidate, room)};
    return list->at;
}

static bool copy_list(topo_candidates *copy, topo_candidates list, size_t room, topo_arena *arena) {
    if (!new_list(copy, room, arena))
        return false;
    for (; copy->count < list.count; copy->count++)
        copy->at[copy->count] = list.at[copy->count];
    return true;
}

static bool consider(refiller *r, topo_candidates hosts) {
    topo_placement placement;
    if (!topo_placement_init(&placement, hosts.at, r->goals->layout->rank_count, r->arena))
        return false;
    topo_score score = topo_score_of(r->goals, &placement);
    if (!score.required && (!r->best.count || topo_score_better(&score, &r->best_score))) {
        r->best = hosts;
        r->best_score = score;
    }
    return true;
}

/* Whether entry `i` was no gap, or has got a spare from its own domain. */
static bool is_sound(const refiller *r, size_t i) {
    const topo_candidate *before = &r->request->hosts.at[i], *now = &r->paired.at[i];
    return before->name || (now->name && topo_same_domain(before, now));
}

/* Copies the hosts to `kept`, but makes one gap of each stretch between two multiples of `block`
 * that is not sound, and adds its hosts to `pool`. Returns the ranks in the gaps. */
static uint32_t release(const refiller *r, uint32_t block, topo_candidates *kept,
                        topo_candidates *pool) {
    uint32_t rank_count = r->goals->layout->rank_count, released = 0;
    for (uint32_t i = 0, rank = 0; i < r->paired.count;) {
        uint32_t first = i, first_rank = rank;
        bool sound = block < rank_count;
        do {
            sound &= is_sound(r, i);
            rank = TOPO_MIN(rank + r->paired.at[i].devices, rank_count);
        } while (++i < r->paired.count && rank % block);
        topo_candidates *to = sound ? kept : pool;
        for (uint32_t j = first; j < i; j++)
            if (r->paired.at[j].name)
                to->at[to->count++] = r->paired.at[j];
        if (!sound) {
            kept->at[kept->count++] = (topo_candidate){.devices = rank - first_rank};
            released += rank - first_rank;
        }
    }
    return released;
}

/* Puts `chosen` into the gaps of `kept`, in order. False if they do not reach. */
static bool merge(topo_candidates kept, topo_candidates chosen, topo_candidates *out) {
    const topo_candidate *next = chosen.at;
    for (size_t i = 0; i < kept.count; i++) {
        if (kept.at[i].name) {
            out->at[out->count++] = kept.at[i];
            continue;
        }
        for (uint32_t left = kept.at[i].devices; left; next++) {
            if (next == chosen.at + chosen.count)
                return false;
            uint32_t share = TOPO_MIN(next->devices, left);
            left -= share;
            out->at[out->count] = *next;
            out->at[out->count++].devices = i + 1 < kept.count ? share : next->devices;
        }
    }
    return true;
}

static bool try_blocks(refiller *r, uint32_t block) {
    size_t room = r->paired.count + r->unpaired.count;
    topo_candidates kept, pool, chosen, hosts;
    if (!new_list(&kept, room, r->arena) || !new_list(&hosts, room, r->arena) ||
        !copy_list(&pool, r->unpaired, room, r->arena))
        return false;
    uint32_t released = release(r, block, &kept, &pool);
    topo_candidates_sort(pool.at, pool.count);
    if (!topo_arrange(r->goals, pool, released, r->arena, &chosen))
        return false;
    return !merge(kept, chosen, &hosts) || consider(r, hosts);
}

bool topo_refill(const topo_goals *goals, const topo_refill_request *request, topo_arena *arena,
                 topo_candidates *out) {
    refiller r = {goals, request, arena};
    *out = (topo_candidates){0};
    if (!copy_list(&r.paired, request->hosts, request->hosts.count, arena) ||
        !copy_list(&r.unpaired, request->spares, request->spares.count, arena))
        return false;
    /* Gaps that stand for no host of before are left to topo_arrange, which minds the order. */
    if (request->pair && !topo_refill_nearest(r.paired, &r.unpaired, arena))
        return false;
    bool full = true;
    for (size_t i = 0; i < r.paired.count; i++)
        full &= r.paired.at[i].name != NULL;
    if (full ? !consider(&r, r.paired) : request->one_for_one)
        return !full;
    uint32_t rank_count = goals->layout->rank_count;
    const uint32_t blocks[] = {1, topo_span_extent(&goals->tensors),
                               topo_span_extent(&goals->experts), rank_count};
    for (size_t i = full; i < (request->only_gaps ? 1 : TOPO_COUNT(blocks)); i++) {
        if (r.best.count && (!topo_score_better(&request->enough, &r.best_score) ||
                             (request->keep_order && blocks[i] == rank_count)))
            break;
        if ((!i || blocks[i] != blocks[i - 1] || !r.best.count) && !try_blocks(&r, blocks[i]))
            return false;
    }
    *out = r.best;
    return true;
}
