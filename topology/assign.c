#include "topology/assign.h"

#include "topology/draft.h"
#include "topology/hostmap.h"
#include "topology/hostname.h"
#include "topology/refill.h"
#include "topology/replicas.h"

#define MAX_NAMED_IN_COMMENT 3

typedef struct {
    const topo_job *job;
    const topo_assign_request *request;
    topo_arena *arena;
    topo_layout full;      /* the spec's own */
    topo_placement now;    /* unless the ranks are still to be dealt */
    topo_candidates hosts; /* those that have ranks or keep them, with gaps for the vacancies */
    topo_candidates spares;
    topo_candidates healthy; /* both together, sorted */
    uint64_t devices;        /* of those */
} assigner;

static uint32_t dp_of(const topo_layout *layout) {
    return layout->kinds[TOPO_KIND_DATA].size;
}

static bool is_dealing(const assigner *a) {
    return !a->job->devices.node_count;
}

/* Whether independent replicas are to be added, while the others run on. */
static bool is_adding(const assigner *a) {
    return a->job->spec->independent_replicas && a->request->may_grow && !is_dealing(a);
}

/* ---- What there is ---- */

/* The locations in a spec are comparable with one another, and perhaps not with what a host says.
 */
static bool prefers_list(const topo_job *job, const topo_host *listed, size_t levels_said) {
    return !levels_said || (listed->location_count && !topo_spec_is_dealt(job->spec));
}

/* `host`, with what it leaves unsaid taken from the job. Its name may lie in `listed`. */
static topo_candidate complete(const topo_job *job, topo_candidate host, topo_host *listed) {
    uint32_t number;
    if (!topo_devices_find_host(&job->devices, host.name, &number, NULL))
        return host;
    topo_devices_host(&job->devices, number, listed);
    host.name = listed->name;
    if (!host.devices || host.devices > listed->device_count)
        host.devices = listed->device_count;
    if (prefers_list(job, listed, host.location_count)) {
        host.location = listed->location;
        host.location_count = listed->location_count;
    }
    return host;
}

/* Without memory, `arena` says so. */
static topo_candidate copy_complete(const topo_job *job, topo_candidate host, topo_arena *arena) {
    topo_host listed;
    host = complete(job, host, &listed);
    host.name = topo_arena_strdup(arena, host.name);
    char **location = TOPO_ARENA_NEW(arena, char *, host.location_count);
    for (size_t i = 0; location && i < host.location_count; i++)
        location[i] = topo_arena_strdup(arena, host.location[i]);
    host.location = location;
    return host;
}

static topo_candidate gap_of(const topo_job *job, const topo_vacancy *vacancy) {
    topo_host host;
    topo_devices_host(&job->devices, vacancy->host, &host);
    return !prefers_list(job, &host, vacancy->location_count)
               ? (topo_candidate){NULL, host.rank_count, vacancy->location, vacancy->location_count}
               : (topo_candidate){NULL, host.rank_count, host.location, host.location_count};
}

static bool list_hosts(assigner *a) {
    const topo_devices *devices = &a->job->devices;
    if (!topo_placement_of_devices(&a->now, devices, a->arena))
        return false;
    a->hosts.count = devices->node_count;
    a->hosts.at = topo_arena_copy(a->arena, a->now.hosts, a->hosts.count * sizeof *a->hosts.at);
    if (!a->hosts.at)
        return false;
    topo_host last;
    topo_devices_host(devices, devices->node_count - 1, &last);
    /* No independent replica is begun on what is left over, since it would stay cut. */
    uint32_t each = a->job->layout.rank_count / dp_of(&a->job->layout);
    uint32_t odd = (last.device_count - last.rank_count) % each;
    a->hosts.at[a->hosts.count - 1].devices = last.device_count - (is_adding(a) ? odd : 0);
    for (size_t i = 0; i < a->request->vacancy_count; i++)
        a->hosts.at[a->request->vacancies[i].host] = gap_of(a->job, &a->request->vacancies[i]);
    return true;
}

/* A job that has outgrown its hosts deals them the same ranks again, if they are there. */
static bool list_kept(assigner *a) {
    topo_draft kept;
    topo_draft_init(&kept, a->job->spec, NULL, a->job->layout.rank_count, a->arena);
    topo_draft_load(&kept, a->job->assignment);
    a->hosts.at = TOPO_ARENA_NEW(a->arena, topo_candidate, kept.entry_count);
    bool ok = a->hosts.at && !kept.failed;
    for (const topo_draft_entry *entry = kept.first; ok && entry; entry = entry->next) {
        a->hosts.at[a->hosts.count] = entry->host;
        a->hosts.at[a->hosts.count++].name = NULL;
    }
    size_t others = 0;
    for (size_t i = 0; ok && i < a->spares.count; i++) {
        const topo_draft_entry *entry = topo_hostmap_get(&kept.by_name, a->spares.at[i].name);
        if (entry && a->spares.at[i].devices >= entry->ranks)
            a->hosts.at[entry->index] = a->spares.at[i];
        else
            a->spares.at[others++] = a->spares.at[i];
        if (entry && entry->next)
            a->hosts.at[entry->index].devices = entry->ranks;
    }
    a->spares.count = others;
    topo_draft_fini(&kept);
    return ok;
}

/* Each has all its devices here, even if it has ranks on only some. */
static bool list_healthy(assigner *a) {
    a->healthy.at = TOPO_ARENA_NEW(a->arena, topo_candidate, a->hosts.count + a->spares.count);
    if (!a->healthy.at)
        return false;
    const uint32_t *said = is_dealing(a) ? NULL : a->request->devices;
    topo_draft list;
    topo_draft_init(&list, a->job->spec, NULL, 0, a->arena);
    if (a->job->spec->min_dp)
        topo_draft_load(&list, NULL);
    for (size_t i = 0; i < a->hosts.count; i++) {
        topo_candidate host = a->hosts.at[i];
        if (!host.name)
            continue;
        const topo_draft_entry *listed = topo_hostmap_get(&list.by_name, host.name);
        uint32_t all = said ? said[i] : 0;
        if (!topo_spec_is_dealt(a->job->spec))
            all = listed ? TOPO_MIN(listed->host.devices, all ? all : UINT32_MAX) : 0;
        host.devices = TOPO_MAX(host.devices, all);
        a->healthy.at[a->healthy.count++] = host;
    }
    for (size_t i = 0; i < a->spares.count; i++)
        a->healthy.at[a->healthy.count++] = a->spares.at[i];
    topo_draft_fini(&list);
    return !list.failed;
}

static bool survey(assigner *a) {
    a->spares.at = TOPO_ARENA_NEW(a->arena, topo_candidate, a->request->spare_count);
    for (; a->spares.at && a->spares.count < a->request->spare_count; a->spares.count++) {
        topo_candidate *spare = &a->spares.at[a->spares.count];
        *spare = copy_complete(a->job, a->request->spares[a->spares.count], a->arena);
        spare->devices = TOPO_MIN(TOPO_MAX(spare->devices, 1), TOPO_MAX_RANKS);
    }
    if (a->arena->failed || !(is_dealing(a) ? list_kept(a) : list_hosts(a)))
        return false;
    if (!list_healthy(a))
        return false;
    for (size_t i = 0; i < a->healthy.count; i++)
        a->devices += a->healthy.at[i].devices;
    if (a->job->spec->n_keep_together)
        topo_candidates_sort(a->healthy.at, a->healthy.count);
    return true;
}

/* ---- From one dp to another ---- */

/* The rank with the same coordinates among `dp` replicas; UINT32_MAX if its replica is dropped. */
static uint32_t rank_among(const assigner *a, uint32_t dp, uint32_t rank, uint32_t rank_count) {
    uint32_t before = dp_of(&a->job->layout), full = dp_of(&a->full);
    if (is_dealing(a) || dp == before)
        return rank < rank_count ? rank : UINT32_MAX;
    const topo_digit *slowest = &a->full.kinds[TOPO_KIND_DATA].digits[0];
    uint32_t replica = slowest->step * slowest->size / full;
    uint32_t within = rank % (replica * before);
    return within < replica * dp ? rank / (replica * before) * (replica * dp) + within : UINT32_MAX;
}

/* Makes all of `layout` one gap. `out` has room for it. */
static void start_afresh(const assigner *a, const topo_layout *layout, topo_refill_request *out) {
    out->hosts.at[0] = (topo_candidate){.devices = layout->rank_count};
    out->hosts.count = 1;
    out->spares = a->healthy;
    out->pair = false;
}

/* Each host keeps the coordinates of its first rank, and so its shards. Those of dropped replicas
 * become spares. Where that would leave a host partly idle, they all do. */
static bool resize(const assigner *a, const topo_layout *layout, topo_arena *arena,
                   topo_refill_request *out) {
    topo_candidates *hosts = &out->hosts, *spares = &out->spares;
    hosts->at = TOPO_ARENA_NEW(arena, topo_candidate, 2 * a->hosts.count + 1);
    spares->at = TOPO_ARENA_NEW(arena, topo_candidate, a->hosts.count + a->spares.count);
    if (!hosts->at || !spares->at)
        return false;
    for (size_t i = 0; i < a->spares.count; i++)
        spares->at[spares->count++] = a->spares.at[i];
    uint32_t old_rank = 0, end = 0;
    bool aligned = true;
    for (const topo_candidate *host = a->hosts.at; host < a->hosts.at + a->hosts.count; host++) {
        uint32_t rank = rank_among(a, dp_of(layout), old_rank, layout->rank_count);
        old_rank += host->devices;
        if (rank == UINT32_MAX) {
            if (host->name)
                spares->at[spares->count++] = *host;
            continue;
        }
        aligned &= rank >= end && (rank - end) % host->devices == 0;
        if (rank > end)
            hosts->at[hosts->count++] = (topo_candidate){.devices = rank - end};
        hosts->at[hosts->count] = *host;
        if (!host->name)
            hosts->at[hosts->count].devices = TOPO_MIN(host->devices, layout->rank_count - rank);
        end = rank + hosts->at[hosts->count++].devices;
        out->pair |= !host->name;
    }
    if (!aligned)
        start_afresh(a, layout, out);
    else if (end < layout->rank_count)
        hosts->at[hosts->count++] = (topo_candidate){.devices = layout->rank_count - end};
    return true;
}

/* ---- The result ---- */

static const char *keep_text(topo_buf *text, topo_arena *arena) {
    const char *copy = text->size ? topo_arena_strdup(arena, topo_buf_text(text)) : NULL;
    arena->failed |= text->failed;
    topo_buf_fini(text);
    return copy;
}

/* Records who has left. `next` has the new host of each rank; one without a name is still vacant.
 */
static void record_vacancies(const assigner *a, const topo_layout *layout,
                             const topo_placement *next, topo_draft *draft, topo_buf *comment) {
    size_t count = 0;
    for (size_t i = 0; i < a->request->vacancy_count; i++) {
        const topo_vacancy *vacancy = &a->request->vacancies[i];
        uint32_t rank = topo_devices_at(&a->job->devices, (topo_seat){vacancy->host, 0});
        rank = rank_among(a, dp_of(layout), rank, layout->rank_count);
        const char *old_host = a->now.hosts[vacancy->host].name;
        const char *new_host = rank == UINT32_MAX ? "" : next->hosts[next->host_of[rank]].name;
        if (!new_host)
            continue;
        topo_draft_record(draft, old_host, new_host, vacancy->why);
        if (++count > MAX_NAMED_IN_COMMENT)
            continue;
        topo_buf_printf(comment, "%s%s %s", count > 1 ? "; " : "", old_host, vacancy->why);
        if (*new_host)
            topo_buf_printf(comment, ", and %s takes its ranks", new_host);
    }
    if (count > MAX_NAMED_IN_COMMENT)
        topo_buf_printf(comment, "; so were %zu more", count - MAX_NAMED_IN_COMMENT);
}

static void describe_size(const assigner *a, const topo_layout *layout, size_t host_count,
                          topo_buf *comment) {
    uint32_t before = dp_of(&a->job->layout), dp = dp_of(layout);
    if (is_dealing(a)) {
        size_t dealt = host_count > a->hosts.count ? host_count - a->hosts.count : host_count;
        topo_buf_printf(comment, "dealt ranks to %zu %shost%s", dealt,
                        dealt < host_count ? "more " : "", dealt == 1 ? "" : "s");
    }
    if (dp != before)
        topo_buf_printf(comment, "%sdp %s from %u to %u", comment->size ? "; " : "",
                        dp < before ? "shrinks" : "grows", before, dp);
}

static void start_draft(const assigner *a, const topo_layout *layout, topo_draft *draft) {
    topo_draft_init(draft, a->job->spec, a->job->assignment, layout->rank_count, a->arena);
    draft->record.data_parallel_size = dp_of(layout) < dp_of(&a->full) ? dp_of(layout) : 0;
}

/* The hosts of the spec's list that have no ranks stay listed, as spares. */
static bool finish(const assigner *a, topo_draft *draft, topo_buf *comment,
                   topo_assign_result *out) {
    topo_draft_top_up(draft);
    out->assignment = topo_draft_finish(draft, NULL);
    out->comment = keep_text(comment, a->arena);
    return out->assignment;
}

/* They stay ahead of the hosts that have just left, should an operator add ranks. */
static void add_listed_spares(const assigner *a, topo_draft *draft) {
    const topo_devices *devices = &a->job->devices;
    for (uint32_t i = devices->node_count; i < devices->host_count; i++) {
        topo_host host;
        topo_devices_host(devices, i, &host);
        if (!topo_hostmap_get(&draft->by_name, host.name))
            topo_draft_add(draft,
                           (topo_candidate){topo_arena_strdup(a->arena, host.name),
                                            host.device_count, host.location, host.location_count});
    }
}

static bool write_hosts(const assigner *a, const topo_layout *layout, topo_candidates hosts,
                        topo_assign_result *out) {
    topo_placement next;
    if (!topo_placement_init(&next, hosts.at, layout->rank_count, a->arena))
        return false;
    topo_buf comment = {0}, warning = {0};
    topo_locality_warn(&next, layout, &warning);
    if (warning.size)
        warning.data[--warning.size] = '\0';
    out->warning = keep_text(&warning, a->arena);
    topo_draft draft;
    start_draft(a, layout, &draft);
    for (size_t i = 0; i < hosts.count; i++)
        topo_draft_add(&draft, hosts.at[i]);
    add_listed_spares(a, &draft);
    record_vacancies(a, layout, &next, &draft, &comment);
    describe_size(a, layout, hosts.count, &comment);
    return finish(a, &draft, &comment, out);
}

/* ---- The choices ---- */

/* Gives every rank of `layout` a host, if it can. */
static bool fill_all(const assigner *a, const topo_layout *layout, topo_assign_result *out) {
    topo_goals goals = topo_goals_of(a->job->spec, layout);
    if (topo_arrange_shortfall(&goals, a->healthy, NULL))
        return true;
    topo_refill_request request = {.keep_order = !topo_spec_is_dealt(a->job->spec)};
    if (!is_dealing(a) && layout->rank_count == a->job->layout.rank_count) {
        request.one_for_one =
            !a->request->may_deal && !(a->request->may_shrink && a->job->spec->min_dp);
        request.enough = topo_score_of(&goals, &a->now);
    }
    request.only_gaps = is_adding(a);
    topo_arena scratch = {0};
    topo_candidates hosts;
    bool ok =
        resize(a, layout, &scratch, &request) && topo_refill(&goals, &request, &scratch, &hosts);
    if (ok && !hosts.count && !request.one_for_one && !request.only_gaps) {
        start_afresh(a, layout, &request);
        ok = topo_refill(&goals, &request, &scratch, &hosts);
    }
    ok = ok && (!hosts.count || write_hosts(a, layout, hosts, out));
    topo_arena_fini(&scratch);
    return ok;
}

/* The replicas of `each` ranks that the hosts hold, with none cut that one host could have. */
static uint64_t count_uncut(const assigner *a, uint32_t each) {
    uint64_t devices = 0;
    for (size_t i = 0; i < a->healthy.count; i++) {
        uint32_t here = a->healthy.at[i].devices;
        devices += here < each ? here : here - here % each;
    }
    return devices / each;
}

static bool fill_largest(const assigner *a, topo_assign_result *out) {
    const Topod__V1__JobSpec *spec = a->job->spec;
    uint32_t now = dp_of(&a->job->layout), each = a->job->layout.rank_count / now;
    uint32_t most = a->request->may_grow ? dp_of(&a->full) : now;
    uint32_t least = is_dealing(a) ? topo_replicas_least(spec) : spec->min_dp;
    least = a->request->may_shrink && least ? least : now;
    if (!is_dealing(a) && !a->request->vacancy_count)
        least = now + 1;
    uint64_t held = a->devices / each;
    if (spec->independent_replicas && held < most)
        held = count_uncut(a, each);
    bool ok = true;
    for (uint32_t dp = (uint32_t)TOPO_MIN(most, held); ok && dp >= least && !out->assignment;
         dp--) {
        topo_layout layout = a->job->layout;
        topo_resize resized =
            dp == now ? TOPO_RESIZE_DONE : topo_replicas_resize(&layout, spec, dp);
        ok = resized == TOPO_RESIZE_DONE ? fill_all(a, &layout, out)
                                         : resized == TOPO_RESIZE_REFUSED;
    }
    return ok;
}

/* Whether a group of keep_together has ranks on several hosts. */
static bool needs_domains(const assigner *a) {
    topo_goals goals = topo_goals_of(a->job->spec, &a->job->layout);
    return topo_locality_of(&a->now, &goals.required).across_hosts;
}

/* Gives the vacancies their nearest spares, as far as those go, and moves nobody else. */
static bool fill_some(assigner *a, topo_assign_result *out) {
    const topo_job *job = a->job;
    if (!topo_refill_nearest(a->hosts, &a->spares, a->arena))
        return false;
    bool near_only = needs_domains(a), any = false;
    topo_draft draft;
    start_draft(a, &job->layout, &draft);
    topo_draft_load(&draft, job->assignment);
    for (size_t i = 0; i < a->request->vacancy_count; i++) {
        const topo_candidate *old = &a->now.hosts[a->request->vacancies[i].host];
        topo_candidate *host = &a->hosts.at[a->request->vacancies[i].host];
        if (near_only && !topo_same_domain(old, host))
            host->name = NULL;
        if (host->name)
            topo_draft_move(&draft, old->name, *host);
        any |= host->name != NULL;
    }
    if (!any) {
        topo_draft_fini(&draft);
        return !draft.failed;
    }
    topo_buf comment = {0};
    topo_placement next = {a->hosts.at, a->now.host_of};
    record_vacancies(a, &job->layout, &next, &draft, &comment);
    return finish(a, &draft, &comment, out);
}

bool topo_assign(const topo_job *job, const topo_assign_request *request, topo_arena *arena,
                 topo_assign_result *out) {
    *out = (topo_assign_result){0};
    assigner a = {job, request, arena};
    bool growing = request->may_grow && topo_job_is_shrunk(job) && request->spare_count;
    if (is_dealing(&a) ? !topo_spec_is_dealt(job->spec) : !request->vacancy_count && !growing)
        return true;
    topo_report report = {0};
    topo_layout_init(&a.full, job->spec, &report);
    topo_report_fini(&report);
    if (!survey(&a))
        return false;
    /* Devices that are named one by one may take turns between hosts, so each stays where it is. */
    bool in_runs = job->spec->n_hosts || topo_spec_is_dealt(job->spec);
    if (in_runs && !fill_largest(&a, out))
        return false;
    if (!out->assignment) {
        topo_goals goals =
            topo_goals_of(job->spec, request->vacancy_count ? &job->layout : &a.full);
        topo_buf obstacle = {0};
        topo_arrange_shortfall(&goals, a.healthy, &obstacle);
        out->obstacle = keep_text(&obstacle, arena);
    }
    return (out->assignment || !request->vacancy_count || fill_some(&a, out)) && !arena->failed;
}

/* ---- An operator's replacement ---- */

const topo_candidate *topo_assign_nearest(const topo_job *job, const topo_vacancy *vacancy,
                                          const topo_candidate *spares, size_t count) {
    topo_candidate gap = gap_of(job, vacancy);
    const topo_candidate *best = NULL;
    size_t best_levels = 0;
    for (size_t i = 0; i < count; i++) {
        topo_host listed;
        topo_candidate spare = complete(job, spares[i], &listed);
        size_t levels = topo_shared_levels(&gap, &spare);
        if (TOPO_MAX(spare.devices, 1) >= gap.devices &&
            (!best || levels > best_levels ||
             (levels == best_levels && topo_natural_compare(spares[i].name, best->name) < 0))) {
            best = &spares[i];
            best_levels = levels;
        }
    }
    return best;
}

static bool keeps_together(const topo_job *job, const topo_assignment *assignment,
                           topo_error *error) {
    if (!job->spec->n_keep_together)
        return true;
    topo_job *next = topo_job_new(job->spec, assignment, error);
    bool ok = next && topo_locality_check(next, error);
    topo_job_free(next);
    return ok;
}

topo_assignment *topo_assign_replace(const topo_job *job, uint32_t old_host,
                                     const topo_candidate *host, topo_arena *arena,
                                     topo_error *error) {
    topo_host old;
    topo_devices_host(&job->devices, old_host, &old);
    const char *old_name = topo_arena_strdup(arena, old.name);
    topo_candidate new_host = copy_complete(job, *host, arena);
    if (arena->failed) {
        topo_fail_memory(error);
        return NULL;
    }
    if (new_host.devices && new_host.devices < old.rank_count) {
        topo_error_set(error, TOPO_FAILED_PRECONDITION,
                       "host %s has %u device%s, but the ranks of %s need %u", new_host.name,
                       new_host.devices, new_host.devices == 1 ? "" : "s", old.name,
                       old.rank_count);
        return NULL;
    }
    topo_draft draft;
    topo_draft_init(&draft, job->spec, job->assignment, job->layout.rank_count, arena);
    draft.record.data_parallel_size = topo_job_is_shrunk(job) ? dp_of(&job->layout) : 0;
    topo_draft_load(&draft, job->assignment);
    topo_draft_move(&draft, old_name, new_host);
    topo_draft_record(&draft, old_name, new_host.name, NULL);
    topo_assignment *assignment = topo_draft_finish(&draft, error);
    return assignment && keeps_together(job, assignment, error) ? assignment : NULL;
}
