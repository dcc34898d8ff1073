#include "topology/shortlist.h"

#include <stdlib.h>

#include "topology/bounds.h"
#include "topology/numbers.h"
#include "topology/tensor.h"

#define EVERYBODY 0
#define STAGE(stage) (1 + (stage))
#define RANK(rank) (1 + TOPO_MAX_RANKS + (rank))

typedef topo_shortlist_entry entry;

static int compare_entries(const void *left, const void *right) {
    const entry *a = left, *b = right;
    int order = topo_compare_u32(&a->audience, &b->audience);
    return order ? order : topo_compare_u32(&a->position, &b->position);
}

static size_t most_audiences(const topo_tensor *tensor) {
    if (tensor->members)
        return tensor->member_count;
    return tensor->layers ? tensor->layer_count : 2; /* the first stage and the last */
}

/* Returns the end of what it wrote, which may name a stage more than once. */
static entry *file_tensor(entry *out, const topo_model *model, uint32_t position) {
    const topo_tensor *tensor = &model->tensors[position];
    Topod__V1__Stage stage = tensor->spec->stage;
    if (!tensor->members && !tensor->layers && !stage)
        *out++ = (entry){EVERYBODY, position};
    for (uint32_t i = 0; i < tensor->member_count; i++)
        *out++ = (entry){RANK(tensor->members[i].rank), position};
    for (uint32_t i = 0; tensor->layers && i < tensor->layer_count; i++)
        *out++ = (entry){STAGE(topo_partition_holder(&model->layers, tensor->layers[i])), position};
    if (stage && topo_tensor_on_first_stage(tensor))
        *out++ = (entry){STAGE(0), position};
    if (stage && topo_tensor_on_last_stage(tensor))
        *out++ = (entry){STAGE(model->layers.holders - 1), position};
    return out;
}

bool topo_shortlists_init(topo_shortlists *lists, const topo_model *model, topo_arena *arena) {
    size_t most = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        most += most_audiences(&model->tensors[i]);
    entry *entries = TOPO_ARENA_NEW(arena, entry, most), *end = entries;
    if (!entries)
        return false;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        end = file_tensor(end, model, i);
    qsort(entries, (size_t)(end - entries), sizeof *entries, compare_entries);
    *lists = (topo_shortlists){entries};
    for (const entry *at = entries; at < end; at++)
        if (!lists->count || compare_entries(&entries[lists->count - 1], at) != 0)
            entries[lists->count++] = *at;
    return true;
}

static topo_shortlists list_of(const topo_shortlists *all, uint32_t audience, uint32_t from) {
    size_t first = topo_count_below(all->entries, all->count, sizeof(entry), audience);
    size_t end = topo_count_below(all->entries, all->count, sizeof(entry), audience + 1);
    if (first < end)
        first += topo_count_below(&all->entries[first].position, end - first, sizeof(entry), from);
    return (topo_shortlists){all->entries + first, end - first};
}

topo_shortlist topo_shortlist_of(const topo_shortlists *all, uint32_t rank, uint32_t stage,
                                 uint32_t from) {
    const uint32_t audiences[TOPO_AUDIENCES_OF_A_RANK] = {EVERYBODY, STAGE(stage), RANK(rank)};
    topo_shortlist shortlist = {0};
    for (size_t i = 0; i < TOPO_COUNT(audiences); i++) {
        shortlist.lists[i] = list_of(all, audiences[i], from);
        shortlist.count += shortlist.lists[i].count;
    }
    return shortlist;
}

bool topo_shortlist_next(topo_shortlist *shortlist, uint32_t *position) {
    topo_shortlists *least = NULL;
    for (size_t i = 0; i < TOPO_COUNT(shortlist->lists); i++) {
        topo_shortlists *list = &shortlist->lists[i];
        if (list->count && (!least || list->entries->position < least->entries->position))
            least = list;
    }
    if (!least)
        return false;
    least->count--;
    *position = least->entries++->position;
    return true;
}
