#include "topology/arrange.h"

#include <stdlib.h>

#include "topology/numbers.h"
#include "topology/pack.h"

#define MAX_NAMED_DOMAINS 3

topo_goals topo_goals_of(const Topod__V1__JobSpec *spec, const topo_layout *layout) {
    topo_goals goals = {spec, layout, TOPO_SPAN_EMPTY};
    for (size_t i = 0; i < spec->n_keep_together; i++)
        goals.required =
            topo_span_cover(&goals.required, topo_layout_find(layout, spec->keep_together[i]));
    goals.tensors = topo_span_cover(&goals.required, &layout->kinds[TOPO_KIND_TENSOR]);
    goals.experts = topo_span_cover(&goals.tensors, &layout->kinds[TOPO_KIND_EXPERT]);
    return goals;
}

topo_score topo_score_of(const topo_goals *goals, const topo_placement *placement) {
    const topo_layout *layout = goals->layout;
    topo_locality tp = topo_locality_of(placement, &layout->kinds[TOPO_KIND_TENSOR]);
    topo_locality ep = topo_locality_of(placement, &layout->kinds[TOPO_KIND_EXPERT]);
    topo_score score = {0, tp.across_hosts, tp.across_domains, ep.across_hosts, ep.across_domains};
    for (size_t i = 0; i < goals->spec->n_keep_together; i++)
        score.required +=
            topo_locality_of(placement, topo_layout_find(layout, goals->spec->keep_together[i]))
                .across_domains;
    return score;
}

static int compare_lists(const uint32_t *a, const uint32_t *b, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

bool topo_score_better(const topo_score *a, const topo_score *b) {
    const uint32_t left[] = {a->required, a->tensor_hosts, a->tensor_domains, a->expert_hosts,
                             a->expert_domains};
    const uint32_t right[] = {b->required, b->tensor_hosts, b->tensor_domains, b->expert_hosts,
                              b->expert_domains};
    return compare_lists(left, right, TOPO_COUNT(left)) < 0;
}

/* ---- Groups whose hosts are not neighbours in rank order, such as vLLM's experts with pp > 1.
 * Where all hosts get as many ranks, they can be packed as if they were, and then be permuted. */

/* The groups of `span`, joined wherever a host with `each` ranks has members of two. */
static topo_span by_whole_hosts(const topo_span *span, uint32_t each) {
    topo_span host = topo_span_of_digit(each, 1);
    return topo_span_cover(span, &host);
}

/* The most ranks that each host can get, with at most `limit`. */
static uint32_t equal_share(uint32_t rank_count, uint32_t limit) {
    limit = TOPO_MIN(limit, rank_count);
    while (limit && rank_count % limit)
        limit--;
    return limit;
}

/* The first rank of each of a host's groups, from the widest; then its own. */
typedef struct {
    uint32_t firsts[4];
} position;

static int compare_positions(const void *a, const void *b) {
    return compare_lists(((const position *)a)->firsts, ((const position *)b)->firsts, 4);
}

static bool pack_permuted(const topo_goals *goals, topo_candidates pool, uint32_t each,
                          topo_arena *arena, topo_candidates *out) {
    uint32_t rank_count = goals->layout->rank_count, count = rank_count / each;
    const topo_span spans[] = {by_whole_hosts(&goals->experts, each),
                               by_whole_hosts(&goals->tensors, each),
                               by_whole_hosts(&goals->required, each), TOPO_SPAN_EMPTY};
    topo_candidates equals = {TOPO_ARENA_NEW(arena, topo_candidate, pool.count)}, packed;
    for (size_t i = 0; equals.at && i < pool.count; i++) {
        equals.at[equals.count] = pool.at[i];
        if (pool.at[i].devices >= each)
            equals.at[equals.count++].devices = each;
    }
    *out = (topo_candidates){0};
    if (!equals.at || equals.count < count)
        return equals.at;
    position *positions = TOPO_ARENA_NEW(arena, position, count);
    topo_blocks blocks = {spans[2].size, spans[1].size, spans[0].size};
    if (!positions || !topo_pack(blocks, equals, rank_count, arena, &packed))
        return false;
    for (uint32_t host = 0, rank = 0; host < count; host++, rank += each)
        for (size_t i = 0; i < TOPO_COUNT(spans); i++)
            positions[host].firsts[i] =
                rank - topo_span_offset(&spans[i], topo_span_index(&spans[i], rank));
    qsort(positions, count, sizeof *positions, compare_positions);
    for (uint32_t i = 0; i < count; i++)
        equals.at[positions[i].firsts[3] / each] = packed.at[i];
    *out = (topo_candidates){equals.at, count};
    return true;
}

static bool score_hosts(const topo_goals *goals, topo_candidates hosts, topo_score *score) {
    topo_arena arena = {0};
    topo_placement placement;
    bool ok = topo_placement_init(&placement, hosts.at, goals->layout->rank_count, &arena);
    if (ok)
        *score = topo_score_of(goals, &placement);
    topo_arena_fini(&arena);
    return ok;
}

static uint32_t most_devices_below(topo_candidates pool, uint32_t limit) {
    uint32_t most = 0;
    for (size_t i = 0; i < pool.count; i++)
        if (pool.at[i].devices < limit)
            most = TOPO_MAX(most, pool.at[i].devices);
    return most;
}

/* Tries the shares that the hosts' sizes suggest, and those that leave out a part of each host. */
static bool improve(const topo_goals *goals, topo_candidates pool, topo_arena *arena,
                    topo_candidates *best) {
    uint32_t rank_count = goals->layout->rank_count;
    topo_score best_score, score;
    if (!score_hosts(goals, *best, &best_score))
        return false;
    for (uint32_t each = equal_share(rank_count, most_devices_below(pool, UINT32_MAX));
         each && rank_count / each <= pool.count &&
         (best_score.required || best_score.tensor_domains || best_score.expert_domains);
         each = equal_share(rank_count, each - 1)) {
        topo_candidates hosts;
        if (!pack_permuted(goals, pool, each, arena, &hosts) ||
            (hosts.count && !score_hosts(goals, hosts, &score)))
            return false;
        if (hosts.count && topo_score_better(&score, &best_score)) {
            *best = hosts;
            best_score = score;
        }
    }
    return true;
}

bool topo_arrange(const topo_goals *goals, topo_candidates pool, uint32_t rank_count,
                  topo_arena *arena, topo_candidates *out) {
    const topo_span *kinds = goals->layout->kinds;
    uint32_t sizes[] = {topo_span_extent(&goals->required),
                        topo_span_extent(&kinds[TOPO_KIND_TENSOR]),
                        topo_span_extent(&kinds[TOPO_KIND_EXPERT])};
    for (size_t i = 0; i < TOPO_COUNT(sizes); i++)
        sizes[i] = rank_count % sizes[i] ? 1 : sizes[i];
    if (!topo_pack((topo_blocks){sizes[0], sizes[1], sizes[2]}, pool, rank_count, arena, out))
        return false;
    bool strided = goals->required.size < sizes[0] || kinds[TOPO_KIND_TENSOR].size < sizes[1] ||
                   kinds[TOPO_KIND_EXPERT].size < sizes[2];
    return !strided || !out->count || rank_count < goals->layout->rank_count ||
           improve(goals, pool, arena, out);
}

/* ---- What is missing ---- */

typedef struct {
    const topo_candidate *host; /* its first */
    uint64_t devices;
    uint32_t lacking; /* hosts, for one more group */
} domain;

/* Keeps those that lack least, and of equals the smaller, which is the likelier to be incomplete.
 */
static void rank_domain(domain nearest[MAX_NAMED_DOMAINS], domain next) {
    for (domain *at = nearest; at < nearest + MAX_NAMED_DOMAINS && next.host; at++) {
        if (!at->host || next.lacking < at->lacking ||
            (next.lacking == at->lacking && next.devices < at->devices)) {
            domain displaced = *at;
            *at = next;
            next = displaced;
        }
    }
}

static void put_shortfall(const domain nearest[MAX_NAMED_DOMAINS], uint32_t missing, uint32_t block,
                          topo_buf *out) {
    uint32_t named = 0;
    for (; named < TOPO_MIN(missing, MAX_NAMED_DOMAINS) && nearest[named].host; named++) {
        const domain *at = &nearest[named];
        topo_buf_printf(out, "%s%.*s lacks %u host%s", named ? ", " : "",
                        TOPO_QUOTED(at->host->location[at->host->location_count - 1]), at->lacking,
                        at->lacking == 1 ? "" : "s");
    }
    missing -= named;
    if (!named)
        topo_buf_printf(out, "no host has a location, and a group needs %u devices in one", block);
    else if (missing)
        topo_buf_printf(out, ", and %u more group%s %u devices in one location", missing,
                        missing == 1 ? " needs" : "s each need", block);
}

bool topo_arrange_shortfall(const topo_goals *goals, topo_candidates pool, topo_buf *out) {
    uint32_t rank_count = goals->layout->rank_count, block = topo_span_extent(&goals->required);
    if (block == 1 || !pool.count)
        return false;
    /* Fewer ranks on each host can bring a strided group into a smaller domain. */
    for (uint32_t each = equal_share(rank_count, most_devices_below(pool, UINT32_MAX));
         each && block > goals->required.size; each = equal_share(rank_count, each - 1)) {
        block = TOPO_MIN(block, by_whole_hosts(&goals->required, each).size);
        if (each == 1 || rank_count / equal_share(rank_count, each - 1) > pool.count)
            break;
    }
    domain nearest[MAX_NAMED_DOMAINS] = {0};
    uint64_t groups = 0;
    for (size_t i = 0; i < pool.count;) {
        domain next = {&pool.at[i]};
        uint32_t largest = 1;
        do {
            next.devices += pool.at[i].devices;
            largest = TOPO_MAX(largest, pool.at[i].devices);
        } while (++i < pool.count && topo_same_domain(next.host, &pool.at[i]));
        groups += next.devices / block;
        next.lacking = (uint32_t)((block - next.devices % block - 1) / largest + 1);
        if (next.host->location_count)
            rank_domain(nearest, next);
    }
    if (groups >= rank_count / block)
        return false;
    if (out)
        put_shortfall(nearest, (uint32_t)(rank_count / block - groups), block, out);
    return true;
}
