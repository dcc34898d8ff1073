#include "topology/shortlist.h"

#include <stdlib.h>

#include "topology/bounds.h"
#include "topology/numbers.h"
#include "topology/tensor.h"

#define EVERYBODY 0
#define STAGE(stage) (1 + (stage))
#define RANK(rank) (1 + TOPO_MAX_RANKS + (rank))

static uint64_t entry_of(uint32_t audience, uint32_t position) {
    return (uint64_t)audience << 32 | position;
}

static size_t most_audiences(const topo_tensor *tensor) {
    if (tensor->members)
        return tensor->member_count;
    return tensor->layers ? tensor->layer_count : 2; /* the first stage and the last */
}

/* Returns the end of what it wrote, which may name a stage more than once. */
static uint64_t *file_tensor(uint64_t *out, const topo_model *model, uint32_t position) {
    const topo_tensor *tensor = &model->tensors[position];
    Topod__V1__Stage stage = tensor->spec->stage;
    if (!tensor->members && !tensor->layers && !stage)
        *out++ = entry_of(EVERYBODY, position);
    for (uint32_t i = 0; i < tensor->member_count; i++)
        *out++ = entry_of(RANK(tensor->members[i].rank), position);
    for (uint32_t i = 0; tensor->layers && i < tensor->layer_count; i++)
        *out++ =
            entry_of(STAGE(topo_partition_holder(&model->layers, tensor->layers[i])), position);
    if (stage && topo_tensor_on_first_stage(tensor))
        *out++ = entry_of(STAGE(0), position);
    if (stage && topo_tensor_on_last_stage(tensor))
        *out++ = entry_of(STAGE(model->layers.holders - 1), position);
    return out;
}

bool topo_shortlists_init(topo_shortlists *lists, const topo_model *model, topo_arena *arena) {
    size_t most = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        most += most_audiences(&model->tensors[i]);
    uint64_t *entries = TOPO_ARENA_NEW(arena, uint64_t, most), *end = entries;
    if (!entries)
        return false;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        end = file_tensor(end, model, i);
    qsort(entries, (size_t)(end - entries), sizeof *entries, topo_compare_u64);
    *lists = (topo_shortlists){entries};
    for (const uint64_t *entry = entries; entry < end; entry++)
        if (!lists->count || entries[lists->count - 1] != *entry)
            entries[lists->count++] = *entry;
    return true;
}

static size_t count_below(const topo_shortlists *all, uint64_t entry) {
    size_t low = 0;
    for (size_t high = all->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (all->entries[middle] < entry)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

topo_shortlist topo_shortlist_of(const topo_shortlists *all, uint32_t rank, uint32_t stage,
                                 uint32_t from) {
    const uint32_t audiences[TOPO_AUDIENCES_OF_A_RANK] = {EVERYBODY, STAGE(stage), RANK(rank)};
    topo_shortlist shortlist = {0};
    for (size_t i = 0; i < TOPO_COUNT(audiences); i++) {
        size_t first = count_below(all, entry_of(audiences[i], from));
        size_t count = count_below(all, entry_of(audiences[i] + 1, 0)) - first;
        shortlist.lists[i] = (topo_shortlists){all->entries + first, count};
        shortlist.count += count;
    }
    return shortlist;
}

bool topo_shortlist_next(topo_shortlist *shortlist, uint32_t *position) {
    topo_shortlists *least = NULL;
    for (size_t i = 0; i < TOPO_COUNT(shortlist->lists); i++) {
        topo_shortlists *list = &shortlist->lists[i];
        if (list->count && (!least || (uint32_t)*list->entries < (uint32_t)*least->entries))
            least = list;
    }
    if (!least)
        return false;
    least->count--;
    *position = (uint32_t)*least->entries++;
    return true;
}
