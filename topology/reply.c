#include "topology/reply.h"

#include <string.h>

#include "base/map.h"
#include "topology/numbers.h"

#define QUICK_WORK ((size_t)128 << 10)
#define PAGE_WORK ((size_t)16 << 20)
#define PAGE_OVERHEAD 256 /* a token, and the numbers of a reply */

bool topo_query_affords(const topo_query *query, size_t work) {
    if (!query->too_slow || work <= QUICK_WORK)
        return true;
    *query->too_slow = true;
    return false;
}

void *topo_query_allocated(const topo_query *query, void *allocation) {
    if (!allocation)
        topo_error_set(query->error, TOPO_RESOURCE_EXHAUSTED, "out of memory");
    return allocation;
}

char *topo_query_device_name(const topo_query *query, const topo_devices *devices,
                             uint32_t device) {
    char name[TOPO_MAX_NAME + 1];
    size_t length = topo_devices_name(devices, device, name);
    return topo_query_allocated(query, topo_arena_copy(query->arena, name, length));
}

char *topo_query_instance_name(const topo_query *query, topo_instance instance) {
    char *name = instance.tensor->spec->name;
    if (!instance.tensor->layer_mark && !instance.tensor->expert_mark)
        return name;
    name = topo_query_allocated(query, topo_arena_alloc(query->arena, strlen(name) + 1));
    if (name)
        topo_instance_name(instance, name);
    return name;
}

void topo_box_init(Topod__V1__Box *box, const topo_run *runs, size_t dims, uint64_t *numbers) {
    topod__v1__box__init(box);
    box->n_offset = box->n_shape = box->n_local_offset = dims;
    box->offset = numbers;
    box->shape = numbers + dims;
    box->local_offset = numbers + 2 * dims;
    for (size_t dim = 0; dim < dims; dim++) {
        box->offset[dim] = runs[dim].offset;
        box->shape[dim] = runs[dim].length;
        box->local_offset[dim] = runs[dim].local;
    }
}

uint64_t topo_instance_key(const topo_model *model, topo_instance instance) {
    return (uint64_t)(instance.tensor - model->tensors) << 32 | instance.layer << 16 |
           instance.expert;
}

topo_instance topo_instance_at(const topo_model *model, uint64_t key) {
    return (topo_instance){model->tensors + TOPO_MIN(key >> 32, model->tensor_count),
                           (uint16_t)(key >> 16), (uint16_t)key};
}

uint64_t topo_request_hash(const char *method, const Topod__V1__Worker *worker) {
    uint64_t hash = topo_hash(0, method, strlen(method));
    if (worker && worker->id_case == TOPOD__V1__WORKER__ID_DEVICE)
        return topo_hash(hash, worker->device, strlen(worker->device));
    return worker ? topo_hash(hash + worker->rank, "", 0) : hash;
}

bool topo_page_open(topo_page *page, const topo_query *query, uint64_t request, uint32_t page_size,
                    const char *token) {
    *page = (topo_page){
        .query = query,
        .key = {query->job->spec->name, query->revision, request},
        .page_size = page_size ? page_size : UINT32_MAX,
        .bytes = PAGE_OVERHEAD,
        .next_token = "",
    };
    return topo_page_read(&page->key, token, &page->start, query->error);
}

static bool grow(topo_page *page) {
    page->capacity = page->capacity ? 4 * page->capacity : 16;
    void **items = TOPO_QUERY_NEW(page->query, void *, page->capacity);
    if (items && page->count)
        memcpy((void *)items, (void *)page->items, page->count * sizeof *items);
    page->items = items;
    return items;
}

void **topo_page_add(topo_page *page, size_t bytes, topo_page_position position) {
    page->bytes += topo_field_size(bytes);
    if (page->count && (page->count == page->page_size || page->bytes >= TOPO_MAX_PAGE ||
                        page->work > PAGE_WORK)) {
        char *token = topo_page_token(&page->key, position, page->query->arena);
        page->next_token = topo_query_allocated(page->query, token);
        return NULL;
    }
    if (!topo_query_affords(page->query, page->bytes + page->work) ||
        (page->count == page->capacity && !grow(page)))
        return NULL;
    return &page->items[page->count++];
}
