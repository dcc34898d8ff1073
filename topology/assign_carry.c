/* Carries an assignment from one revision to the next. */
#include <string.h>

#include "topology/arrange.h"
#include "topology/assign.h"
#include "topology/draft.h"
#include "topology/hostmap.h"
#include "topology/locality.h"
#include "topology/replicas.h"

static bool same_host(const topo_candidate *a, const topo_candidate *b) {
    return strcmp(a->name, b->name) == 0 && a->devices == b->devices &&
           a->location_count == b->location_count && topo_shared_levels(a, b) == a->location_count;
}

static bool extends_devices(const Topod__V1__DeviceConfigurationProto *before,
                            const Topod__V1__DeviceConfigurationProto *after) {
    size_t same = 0;
    while (same < TOPO_MIN(before->n_device, after->n_device) &&
           strcmp(before->device[same], after->device[same]) == 0)
        same++;
    return same == before->n_device;
}

/* Whether the list of `spec` is that of `old_spec`, with perhaps more at its end. */
static bool extends(const Topod__V1__JobSpec *old_spec, const Topod__V1__JobSpec *spec,
                    bool *failed) {
    if (topo_spec_is_dealt(old_spec) || topo_spec_is_dealt(spec))
        return topo_spec_is_dealt(old_spec) && topo_spec_is_dealt(spec);
    if (!old_spec->n_hosts || !spec->n_hosts)
        return !old_spec->n_hosts && !spec->n_hosts &&
               extends_devices(old_spec->devices, spec->devices);
    topo_arena arena = {0};
    topo_draft before, after;
    topo_draft_init(&before, old_spec, NULL, 0, &arena);
    topo_draft_init(&after, spec, NULL, 0, &arena);
    topo_draft_load(&before, NULL);
    topo_draft_load(&after, NULL);
    const topo_draft_entry *a = before.first, *b = after.first;
    for (; a && b && same_host(&a->host, &b->host); b = b->next)
        a = a->next;
    *failed = before.failed || after.failed;
    topo_draft_fini(&before);
    topo_draft_fini(&after);
    topo_arena_fini(&arena);
    return !a;
}

static bool lists_a_barred_host(topo_draft *draft) {
    topo_map barred = {0};
    draft->failed |= !topo_history_barred(&barred, &draft->record, draft->arena);
    const topo_draft_entry *entry = draft->first;
    while (entry && !topo_hostmap_get(&barred, entry->host.name))
        entry = entry->next;
    topo_map_fini(&barred);
    return entry != NULL;
}

/* Whoever has ranks from now on has them by the list. */
static void dismiss_stand_ins(topo_draft *draft) {
    topo_assignment *record = &draft->record;
    topo_replacement *copies =
        TOPO_ARENA_NEW(draft->arena, topo_replacement, record->n_replacements);
    topo_replacement **list =
        TOPO_ARENA_NEW(draft->arena, topo_replacement *, record->n_replacements);
    if ((draft->failed |= !copies || !list))
        return;
    for (size_t i = 0; i < record->n_replacements; i++) {
        copies[i] = *record->replacements[i];
        if (copies[i].automatic)
            copies[i].new_host = "";
        list[i] = &copies[i];
    }
    record->replacements = list;
}

/* Follows the spec's own list and, if that still has a barred host, replaces it again. */
static void follow_list(topo_draft *draft, bool replace_again) {
    dismiss_stand_ins(draft);
    topo_draft_load(draft, NULL);
    if (!replace_again || !lists_a_barred_host(draft))
        return;
    for (size_t i = 0; i < draft->record.n_replacements; i++) {
        const topo_replacement *replacement = draft->record.replacements[i];
        if (!replacement->automatic)
            topo_draft_move(draft, replacement->old_host,
                            (topo_candidate){.name = replacement->new_host});
    }
}

/* The replicas that the hosts of `old` are to go on with, if those are fewer than the spec's. */
static uint32_t replicas_to_keep(const Topod__V1__JobSpec *spec, const topo_assignment *old,
                                 uint32_t rank_count) {
    if (!spec->independent_replicas)
        return old->data_parallel_size;
    uint32_t full = topo_replicas_full(spec);
    uint32_t held = old->devices ? (uint32_t)old->devices->num_devices / (rank_count / full) : 0;
    return held < full ? held : 0;
}

/* Leaves `*out` NULL where the hosts of `old` do not serve. */
static bool keep_hosts(const Topod__V1__JobSpec *spec, const topo_assignment *old,
                       uint32_t rank_count, topo_arena *arena, topo_assignment **out) {
    topo_layout layout;
    uint32_t dp = replicas_to_keep(spec, old, rank_count);
    topo_resize resize = dp ? topo_replicas_resize(&layout, spec, dp) : TOPO_RESIZE_REFUSED;
    bool shrunk = resize == TOPO_RESIZE_DONE && layout.rank_count < rank_count;
    topo_draft draft;
    topo_draft_init(&draft, spec, old, shrunk ? layout.rank_count : rank_count, arena);
    draft.record.data_parallel_size = shrunk ? dp : 0;
    draft.failed |= resize == TOPO_RESIZE_NO_MEMORY;
    topo_draft_load(&draft, old);
    topo_draft_top_up(&draft);
    /* A list can still be short, where a host took an entry smaller than itself. */
    bool covered = draft.device_count >= draft.rank_count;
    if (!covered)
        draft.record.data_parallel_size = 0;
    *out = topo_draft_finish(&draft, NULL);
    bool ok = *out;
    if (!covered && !topo_spec_is_dealt(spec))
        *out = NULL;
    return ok;
}

/* Makes `*assignment` NULL if it cuts a group that must stay together. */
static bool heed_keep_together(const Topod__V1__JobSpec *spec, topo_assignment **assignment) {
    if (!*assignment || !spec->n_keep_together)
        return true;
    topo_job *job = topo_job_new(spec, *assignment, NULL);
    topo_error error = {.code = TOPO_RESOURCE_EXHAUSTED};
    bool together = job && topo_locality_check(job, &error);
    topo_job_free(job);
    if (!together)
        *assignment = NULL;
    return together || error.code != TOPO_RESOURCE_EXHAUSTED;
}

static bool score_job(const Topod__V1__JobSpec *spec, const topo_assignment *assignment,
                      topo_score *score) {
    topo_job *job = topo_job_new(spec, assignment, NULL);
    topo_arena arena = {0};
    topo_placement placement;
    bool ok = job && topo_placement_of_devices(&placement, &job->devices, &arena);
    if (ok) {
        topo_goals goals = topo_goals_of(spec, &job->layout);
        *score = topo_score_of(&goals, &placement);
    }
    topo_arena_fini(&arena);
    topo_job_free(job);
    return ok;
}

/* An order that was dealt for one layout may cut the groups of the next across domains. Then the
 * hosts are only kept, so that they are dealt again with the spares that are there. */
static bool reconsider(const Topod__V1__JobSpec *old_spec, const topo_assignment *old,
                       const Topod__V1__JobSpec *spec, topo_assignment *next) {
    bool located = false;
    for (size_t i = 0; next && i < next->n_hosts; i++)
        located |= next->hosts[i]->n_location > 0;
    if (!located || !topo_spec_is_dealt(spec) || !old->n_hosts)
        return true;
    topo_score before, after;
    if (!score_job(old_spec, old, &before) || !score_job(spec, next, &after))
        return false;
    if (after.tensor_domains > before.tensor_domains ||
        after.expert_domains > before.expert_domains) {
        next->kept = next->hosts;
        next->n_kept = next->n_hosts;
        next->devices = NULL;
        next->n_hosts = next->data_parallel_size = 0;
    }
    return true;
}

bool topo_assign_carry(const Topod__V1__JobSpec *old_spec, const topo_assignment *old_assignment,
                       const Topod__V1__JobSpec *spec, uint32_t rank_count, topo_arena *arena,
                       topo_assignment **out, topo_error *error) {
    *out = NULL;
    if (!old_assignment)
        return true;
    bool failed = false;
    if (extends(old_spec, spec, &failed) && !failed)
        failed = !keep_hosts(spec, old_assignment, rank_count, arena, out) ||
                 !heed_keep_together(spec, out) ||
                 !reconsider(old_spec, old_assignment, spec, *out);
    /* The list as it stands is valid, so the second try cannot be turned down. */
    for (int tries = 0; tries < 2 && !failed && !*out && old_assignment->n_replacements; tries++) {
        topo_draft draft;
        topo_draft_init(&draft, spec, old_assignment, rank_count, arena);
        follow_list(&draft, tries == 0);
        failed = !(*out = topo_draft_finish(&draft, NULL)) || !heed_keep_together(spec, out);
    }
    return !failed || topo_fail_memory(error);
}
