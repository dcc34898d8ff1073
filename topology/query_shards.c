/* The queries about tensors: GetShards and GetTensor. */
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "topology/holding.h"
#include "topology/names.h"
#include "topology/numbers.h"
#include "topology/reply.h"
#include "topology/shard.h"

/* The work of one run of a shard, and of looking up a name, as topo_query_affords counts it. */
#define RUN_WORK 8
#define NAME_WORK 128

/* Makes the messages of shards. A rank has the same boxes of all instances of a template, so the
 * last message is kept, and the next shares all but its name if it can. */
typedef struct {
    topo_page page;
    topo_run *runs;
    uint32_t run_capacity;
    const topo_tensor *tensor; /* that of `last` */
    Topod__V1__Shard last;
    size_t last_size; /* at least that of `last` on the wire, with any name of its template */
} shard_writer;

static void fill_box(Topod__V1__Box *box, const topo_shard *shard, uint32_t index,
                     uint64_t *numbers) {
    topo_run runs[TOPO_MAX_DIMS];
    for (size_t dim = shard->dim_count; dim-- > 0; index /= shard->dims[dim].run_count)
        runs[dim] = shard->dims[dim].runs[index % shard->dims[dim].run_count];
    topo_box_init(box, runs, shard->dim_count, numbers);
}

/* No number in a dimension is larger than its padded length. */
static size_t size_bound(const topo_tensor *tensor, size_t box_count) {
    const Topod__V1__TensorSpec *spec = tensor->spec;
    size_t numbers = 0;
    for (size_t dim = 0; dim < spec->n_shape; dim++)
        numbers += topo_varint_size(tensor->padded[dim]);
    size_t list = topo_field_size(numbers);
    return topo_field_size(strlen(spec->name)) + 1 + topo_varint_size(TOPO_MAX_RANKS) +
           topo_field_size(strlen(spec->dtype)) + 2 * list +
           box_count * topo_field_size(TOPO_BOX_NUMBERS * list);
}

static bool prepare(shard_writer *writer, const topo_tensor *tensor, uint32_t rank) {
    const topo_query *query = writer->page.query;
    if (tensor->max_runs >= writer->run_capacity) {
        writer->run_capacity = 2 * tensor->max_runs + 4;
        writer->runs = TOPO_QUERY_NEW(query, topo_run, writer->run_capacity);
        if (!writer->runs)
            return false;
    }
    topo_shard shard;
    topo_shard_of(tensor, rank, writer->runs, &shard);
    size_t dims = shard.dim_count, count = shard.box_count;
    Topod__V1__Box *boxes = TOPO_QUERY_NEW(query, Topod__V1__Box, count);
    Topod__V1__Box **pointers = TOPO_QUERY_NEW(query, Topod__V1__Box *, count);
    uint64_t *numbers = TOPO_QUERY_NEW(query, uint64_t, (1 + TOPO_BOX_NUMBERS * count) * dims);
    if (!boxes || !pointers || !numbers)
        return false;
    Topod__V1__Shard *out = &writer->last;
    topod__v1__shard__init(out);
    out->rank = rank;
    out->dtype = tensor->spec->dtype;
    out->n_global_shape = out->n_local_shape = dims;
    out->global_shape = tensor->spec->shape;
    out->local_shape = numbers;
    out->n_boxes = count;
    out->boxes = pointers;
    for (size_t dim = 0; dim < dims; dim++)
        *numbers++ = shard.dims[dim].length;
    for (uint32_t i = 0; i < count; i++, numbers += TOPO_BOX_NUMBERS * dims) {
        pointers[i] = &boxes[i];
        fill_box(&boxes[i], &shard, i, numbers);
    }
    writer->tensor = tensor;
    writer->last_size = size_bound(tensor, count);
    writer->page.work += (size_t)RUN_WORK * tensor->max_runs;
    return true;
}

/* False if the page is full or the query has failed. */
static bool add_shard(shard_writer *writer, topo_instance instance, uint32_t rank, uint64_t item) {
    const topo_query *query = writer->page.query;
    if ((writer->tensor != instance.tensor || writer->last.rank != rank) &&
        !prepare(writer, instance.tensor, rank))
        return false;
    void **slot = topo_page_add(&writer->page, writer->last_size, (topo_page_position){item});
    if (!slot)
        return false;
    Topod__V1__Shard *shard =
        topo_query_allocated(query, topo_arena_alloc(query->arena, sizeof *shard));
    if (!shard)
        return false;
    *slot = shard;
    *shard = writer->last;
    shard->tensor = topo_query_instance_name(query, instance);
    return shard->tensor;
}

static bool find_instance(const topo_query *query, const char *name, topo_instance *instance) {
    if (topo_names_find(query->job->names, name, instance))
        return true;
    if (strlen(name) > TOPO_MAX_NAME)
        return topo_fail(query->error, TOPO_INVALID_ARGUMENT,
                         "a tensor name has %zu bytes, past the limit of %u", strlen(name),
                         TOPO_MAX_NAME);
    const char *hint = "";
    if (!query->job->model.tensor_count)
        hint = "; its spec has no tensors";
    else if (strstr(name, TOPO_LAYER_MARK) || strstr(name, TOPO_EXPERT_MARK))
        hint = "; fill in its placeholders";
    return topo_fail(query->error, TOPO_NOT_FOUND, "job %s has no tensor \"%s\"%s",
                     query->job->spec->name, name, hint);
}

static bool add_all_held(shard_writer *writer, const topo_holder *holder) {
    const topo_model *model = holder->model;
    const topo_query *query = writer->page.query;
    topo_instance start = topo_instance_at(model, writer->page.start.item);
    topo_shortlist shortlist =
        topo_shortlist_of(&query->job->shortlists, holder->rank, holder->stage,
                          (uint32_t)(start.tensor - model->tensors));
    if (!topo_query_affords(query, RUN_WORK * shortlist.count))
        return false;
    for (uint32_t position; topo_shortlist_next(&shortlist, &position);) {
        const topo_tensor *tensor = &model->tensors[position];
        topo_instance at = tensor == start.tensor ? start : (topo_instance){tensor};
        for (; topo_held_instance(holder, &at); at.expert++)
            if (!add_shard(writer, at, holder->rank, topo_instance_key(model, at)))
                return topo_page_full(&writer->page);
    }
    return true;
}

static bool add_named(shard_writer *writer, const topo_holder *holder, char *const *names,
                      size_t count) {
    const topo_query *query = writer->page.query;
    if (!topo_query_affords(query, NAME_WORK * count))
        return false;
    uint64_t *keys = TOPO_QUERY_NEW(query, uint64_t, count);
    if (!keys)
        return false;
    for (size_t i = 0; i < count; i++) {
        topo_instance instance;
        if (!find_instance(query, names[i], &instance))
            return false;
        keys[i] = topo_instance_key(holder->model, instance);
    }
    qsort(keys, count, sizeof *keys, topo_compare_u64);
    for (size_t i = 0; i < count; i++) {
        topo_instance instance = topo_instance_at(holder->model, keys[i]);
        if (keys[i] < writer->page.start.item || (i && keys[i] == keys[i - 1]) ||
            !topo_holds(holder, instance))
            continue;
        if (!add_shard(writer, instance, holder->rank, keys[i]))
            return topo_page_full(&writer->page);
    }
    return true;
}

bool topo_query_shards(const topo_query *query, const Topod__V1__GetShardsRequest *request,
                       Topod__V1__GetShardsResponse *reply) {
    topod__v1__get_shards_response__init(reply);
    uint64_t hash = topo_request_hash("GetShards", request->worker);
    for (size_t i = 0; i < request->n_tensors; i++)
        hash = topo_hash(hash, request->tensors[i], strlen(request->tensors[i]));
    shard_writer writer = {0};
    uint32_t rank;
    if (!topo_query_worker(query, request->worker, &rank) ||
        !topo_page_open(&writer.page, query, hash, request->page_size, request->page_token))
        return false;
    topo_holder holder = topo_holder_of(query->job, rank);
    if (!(request->n_tensors ? add_named(&writer, &holder, request->tensors, request->n_tensors)
                             : add_all_held(&writer, &holder)))
        return false;
    reply->revision = query->revision;
    reply->n_shards = writer.page.count;
    reply->shards = (Topod__V1__Shard **)writer.page.items;
    reply->next_page_token = writer.page.next_token;
    return true;
}

/* Places a tensor that the job does not store, and adds it to the request's hash. */
static bool place(const topo_query *query, const Topod__V1__TensorSpec *spec, topo_tensor *tensor,
                  uint64_t *hash) {
    size_t size = topod__v1__tensor_spec__get_packed_size(spec);
    if (!topo_query_affords(query, RUN_WORK * size))
        return false;
    uint8_t *bytes = TOPO_QUERY_NEW(query, uint8_t, size);
    if (!bytes)
        return false;
    *hash = topo_hash(*hash, bytes, topod__v1__tensor_spec__pack(spec, bytes));

    topo_report report = {.room = TOPO_REPORT_ERROR_ROOM};
    topo_tensor_context context = {&query->job->layout, &query->job->model, query->arena, &report,
                                   *spec->name ? spec->name : "the tensor"};
    topo_tensor_init(tensor, spec, &context);
    if (tensor->layer_mark || tensor->expert_mark)
        topo_report_about(&report, spec->name, "a query is about one tensor, not a template");
    topo_report_close(&report, "");
    bool placed = topo_report_clean(&report) || topo_report_fail(&report, query->error);
    topo_report_fini(&report);
    return placed;
}

static bool describe(shard_writer *writer, topo_instance instance, bool first_page,
                     Topod__V1__DistributedTensor *out) {
    const Topod__V1__TensorSpec *spec = instance.tensor->spec;
    topod__v1__distributed_tensor__init(out);
    out->name = topo_query_instance_name(writer->page.query, instance);
    out->n_global_shape = spec->n_shape;
    out->global_shape = spec->shape;
    out->n_strategy = spec->n_splits;
    out->strategy = spec->splits;
    out->total_elements = instance.tensor->elements;
    if (first_page) {
        out->n_device_group = spec->n_device_group;
        out->device_group = spec->device_group;
    }
    if (out->name)
        writer->page.bytes += topod__v1__distributed_tensor__get_packed_size(out);
    return out->name;
}

static bool add_holders(shard_writer *writer, topo_instance instance) {
    topo_holders holders;
    topo_holders_init(&holders, writer->page.query->job, instance);
    for (uint32_t rank = (uint32_t)TOPO_MIN(writer->page.start.item, TOPO_MAX_RANKS);
         topo_holders_next(&holders, &rank); rank++)
        if (!add_shard(writer, instance, rank, rank))
            return topo_page_full(&writer->page);
    return true;
}

bool topo_query_tensor(const topo_query *query, const Topod__V1__GetTensorRequest *request,
                       Topod__V1__GetTensorResponse *reply) {
    topod__v1__get_tensor_response__init(reply);
    uint64_t hash = topo_request_hash("GetTensor", NULL);
    topo_tensor given;
    topo_instance instance = {&given};
    if (request->tensor_case == TOPOD__V1__GET_TENSOR_REQUEST__TENSOR_SPEC) {
        if (!place(query, request->spec, &given, &hash))
            return false;
    } else if (request->tensor_case == TOPOD__V1__GET_TENSOR_REQUEST__TENSOR_NAME) {
        if (!find_instance(query, request->name, &instance))
            return false;
        hash = topo_hash(~hash, request->name, strlen(request->name));
    } else {
        return topo_fail(query->error, TOPO_INVALID_ARGUMENT, "give the tensor's `name` or `spec`");
    }
    shard_writer writer = {0};
    reply->tensor = TOPO_QUERY_NEW(query, Topod__V1__DistributedTensor, 1);
    if (!reply->tensor ||
        !topo_page_open(&writer.page, query, hash, request->page_size, request->page_token) ||
        !describe(&writer, instance, !*request->page_token, reply->tensor) ||
        !add_holders(&writer, instance))
        return false;
    reply->revision = query->revision;
    reply->tensor->n_shards = writer.page.count;
    reply->tensor->shards = (Topod__V1__Shard **)writer.page.items;
    reply->next_page_token = writer.page.next_token;
    return true;
}
