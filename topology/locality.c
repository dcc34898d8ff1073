#include "topology/locality.h"

bool topo_placement_init(topo_placement *placement, const topo_candidate *hosts,
                         uint32_t rank_count, topo_arena *arena) {
    uint32_t *host_of = TOPO_ARENA_NEW(arena, uint32_t, rank_count);
    for (uint32_t host = 0, rank = 0; host_of && rank < rank_count; host++)
        for (uint32_t local = 0; local < hosts[host].devices && rank < rank_count; local++)
            host_of[rank++] = host;
    *placement = (topo_placement){hosts, host_of, rank_count};
    return host_of;
}

bool topo_placement_of_devices(topo_placement *placement, const topo_devices *devices,
                               topo_arena *arena) {
    topo_candidate *hosts = TOPO_ARENA_NEW(arena, topo_candidate, devices->node_count);
    uint32_t *host_of = TOPO_ARENA_NEW(arena, uint32_t, devices->rank_count);
    if (!hosts || !host_of)
        return false;
    for (uint32_t i = 0; i < devices->node_count; i++) {
        topo_host host;
        topo_devices_host(devices, i, &host);
        hosts[i] = (topo_candidate){topo_arena_strdup(arena, host.name), host.rank_count,
                                    host.location, host.location_count};
        if (!hosts[i].name)
            return false;
        for (uint32_t local = 0; local < host.rank_count; local++)
            host_of[topo_devices_at(devices, (topo_seat){i, local})] = i;
    }
    *placement = (topo_placement){hosts, host_of, devices->rank_count};
    return true;
}

static const topo_candidate *host_of(const topo_placement *placement, uint32_t rank) {
    return &placement->hosts[placement->host_of[rank]];
}

static void add_group(topo_locality *where, const topo_placement *placement, const topo_span *span,
                      uint32_t first) {
    const topo_candidate *home = host_of(placement, first), *last = home;
    bool across_hosts = false, across_domains = false, located = false;
    for (uint32_t index = 1; index < span->size; index++) {
        topo_rank_pair cut = {first, first + topo_span_offset(span, index)};
        const topo_candidate *host = host_of(placement, cut.stray);
        if (host == last || host == home)
            continue;
        last = host;
        size_t shared = topo_shared_levels(home, host);
        if (shared < where->shared_levels) {
            where->shared_levels = shared;
            where->widest = cut;
        }
        if (!across_hosts && !where->across_hosts)
            where->first = cut;
        across_hosts = true;
        if (located || topo_same_domain(home, host))
            continue;
        across_domains = true;
        located = home->location_count && host->location_count;
        if (located && where->located < TOPO_NAMED_CUTS)
            where->examples[where->located] = cut;
    }
    where->across_hosts += across_hosts;
    where->across_domains += across_domains;
    where->located += located;
}

topo_locality topo_locality_of(const topo_placement *placement, const topo_span *span) {
    topo_locality where = {.shared_levels = SIZE_MAX};
    topo_span groups = topo_span_rest(span, placement->rank_count);
    for (uint32_t id = 0; span->size > 1 && id < groups.size; id++)
        add_group(&where, placement, span, topo_span_offset(&groups, id));
    return where;
}

/* The levels of the location of `host` from the first that `other` does not share. */
static void put_domain(topo_buf *out, const topo_candidate *host, const topo_candidate *other) {
    size_t first = topo_shared_levels(host, other);
    if (first == host->location_count)
        first--;
    for (size_t level = first; level < host->location_count; level++)
        topo_buf_printf(out, "%s%.*s", level > first ? "/" : "",
                        TOPO_QUOTED(host->location[level]));
    topo_buf_printf(out, " (%s)", host->name);
}

/* "ranks 64-79 are in rack1 (n17) and rack2 (n19)" */
static void put_cut(topo_buf *out, const topo_placement *placement, const topo_span *span,
                    topo_rank_pair cut) {
    uint32_t last = cut.first + topo_span_offset(span, span->size - 1);
    if (last - cut.first == span->size - 1)
        topo_buf_printf(out, "ranks %u-%u are in ", cut.first, last);
    else
        topo_buf_printf(out, "the group of rank %u is in ", cut.first);
    put_domain(out, host_of(placement, cut.first), host_of(placement, cut.stray));
    topo_buf_puts(out, " and ");
    put_domain(out, host_of(placement, cut.stray), host_of(placement, cut.first));
}

static void put_located(topo_buf *out, const topo_placement *placement, const topo_span *span,
                        const topo_locality *where) {
    for (uint32_t i = 0; i < TOPO_MIN(where->located, TOPO_NAMED_CUTS); i++) {
        topo_buf_puts(out, i ? "; " : "");
        put_cut(out, placement, span, where->examples[i]);
    }
    if (where->located > TOPO_NAMED_CUTS)
        topo_buf_printf(out, "; and %u more", where->located - TOPO_NAMED_CUTS);
}

static void warn_of_domains(topo_buf *out, const topo_placement *placement, const char *what,
                            const topo_layout *layout, topo_kind kind, const topo_locality *where) {
    const topo_span *span = &layout->kinds[kind];
    if (!where->located)
        return;
    topo_buf_printf(out,
                    "%u %s group%s locations, so %s collectives cross slower links: with %s=%u, ",
                    where->located, what, where->located == 1 ? " spans" : "s span",
                    where->located == 1 ? "its" : "their", topo_kind_name(kind), span->size);
    put_located(out, placement, span, where);
    topo_buf_puts(out, "\n");
}

void topo_locality_warn(const topo_placement *placement, const topo_layout *layout, topo_buf *out) {
    const topo_span *tp = &layout->kinds[TOPO_KIND_TENSOR];
    topo_locality where = topo_locality_of(placement, tp);
    if (where.across_hosts)
        topo_buf_printf(out,
                        "a tensor-parallel group spans hosts, so its collectives cross the "
                        "network: with tp=%u, rank %u is on %s and rank %u on %s\n",
                        tp->size, where.first.first, host_of(placement, where.first.first)->name,
                        where.first.stray, host_of(placement, where.first.stray)->name);
    warn_of_domains(out, placement, "tensor-parallel", layout, TOPO_KIND_TENSOR, &where);
    where = topo_locality_of(placement, &layout->kinds[TOPO_KIND_EXPERT]);
    warn_of_domains(out, placement, "expert-parallel", layout, TOPO_KIND_EXPERT, &where);
}

static bool check_axis(const topo_placement *placement, const char *name, const topo_span *span,
                       topo_error *error) {
    topo_locality where = topo_locality_of(placement, span);
    if (!where.across_domains)
        return true;
    topo_buf text = {0};
    if (where.located)
        put_located(&text, placement, span, &where);
    else
        topo_buf_puts(&text, "some of their hosts have none");
    topo_error_set(error, TOPO_FAILED_PRECONDITION,
                   "keep_together: each group of %s=%u must lie in one location, but %s", name,
                   span->size, topo_buf_text(&text));
    topo_buf_fini(&text);
    return false;
}

bool topo_locality_check(const topo_job *job, topo_error *error) {
    const Topod__V1__JobSpec *spec = job->spec;
    if (!spec->n_keep_together || job->devices.node_count < 2)
        return true;
    topo_arena arena = {0};
    topo_placement placement;
    bool ok =
        topo_placement_of_devices(&placement, &job->devices, &arena) || topo_fail_memory(error);
    for (size_t i = 0; ok && i < spec->n_keep_together; i++)
        ok = check_axis(&placement, spec->keep_together[i],
                        topo_layout_find(&job->layout, spec->keep_together[i]), error);
    topo_arena_fini(&arena);
    return ok;
}
