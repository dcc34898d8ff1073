/* The queries about ranks: GetRank, GetGroups and GetDevices. */
#include <string.h>

#include "topology/group.h"
#include "topology/numbers.h"
#include "topology/reply.h"

bool topo_query_worker(const topo_query *query, const Topod__V1__Worker *worker, uint32_t *rank) {
    const topo_job *job = query->job;
    uint32_t count = job->layout.rank_count;
    if (!worker || worker->id_case == TOPOD__V1__WORKER__ID__NOT_SET ||
        (worker->id_case == TOPOD__V1__WORKER__ID_DEVICE && !*worker->device))
        return topo_fail(query->error, TOPO_INVALID_ARGUMENT, "worker needs a rank or a device");
    if (worker->id_case == TOPOD__V1__WORKER__ID_RANK) {
        *rank = worker->rank;
        return *rank < count || topo_fail(query->error, TOPO_OUT_OF_RANGE,
                                          "job %s has ranks 0 to %u, and no rank %u",
                                          job->spec->name, count - 1, *rank);
    }
    if (!topo_devices_find(&job->devices, worker->device, rank, query->error))
        return false;
    return *rank < count ||
           topo_fail(query->error, TOPO_FAILED_PRECONDITION,
                     "device %s is a spare: job %s runs on the first %u of its %u devices",
                     worker->device, job->spec->name, count, job->devices.count);
}

/* Decides, before any list of ranks is built, whether `reply` may grow by that much. */
static bool may_list(const topo_query *query, const ProtobufCMessage *reply, size_t growth) {
    size_t size = protobuf_c_message_get_packed_size(reply) + growth;
    if (size > TOPO_MAX_REPLY)
        return topo_fail(query->error, TOPO_RESOURCE_EXHAUSTED,
                         "with list_ranks the reply would have %zu bytes, past the limit of 4 MiB; "
                         "use the strides or the iota form, or list one worker's group",
                         size);
    return topo_query_affords(query, size);
}

static bool list_held(const topo_query *query, const topo_partition *partition, topo_kind kind,
                      uint32_t rank, uint32_t **items, size_t *count) {
    if (!partition->count)
        return true;
    uint32_t holder = topo_layout_index(&query->job->layout, kind, rank);
    *count = topo_partition_size(partition, holder);
    *items = topo_query_allocated(query, topo_arena_alloc(query->arena, *count * sizeof **items));
    if (*items)
        topo_partition_list(partition, holder, *items);
    return *items;
}

static bool fill_place(const topo_query *query, Topod__V1__GetRankResponse *reply) {
    const topo_job *job = query->job;
    const topo_devices *devices = &job->devices;
    if (!devices->named)
        return true;
    reply->device = topo_query_device_name(query, devices, reply->rank);
    if (!reply->device || !devices->host_count)
        return reply->device;
    topo_seat seat = topo_devices_seat(devices, reply->rank);
    const char *host = topo_devices_host_spelling(devices, seat.host, reply->device);
    reply->host =
        topo_query_allocated(query, topo_arena_copy(query->arena, host, strcspn(host, "/")));
    reply->local_rank = seat.local;
    reply->local_rank_count = topo_devices_ranks_on(devices, seat.host);
    reply->node_rank = seat.host;
    reply->node_count = devices->node_count;
    reply->parallelism->data_parallel_size_local =
        job->local_replicas ? job->local_replicas[seat.host] : job->first_local_replicas;
    return reply->host;
}

static bool fill_groups(const topo_query *query, Topod__V1__GetRankResponse *reply) {
    const topo_job *job = query->job;
    size_t count = job->layout.axis_count;
    Topod__V1__Group *groups = topo_query_allocated(
        query, topo_arena_copy(query->arena, job->groups, count * sizeof *groups));
    reply->groups = TOPO_QUERY_NEW(query, Topod__V1__Group *, count);
    if (!groups || !reply->groups)
        return false;
    reply->n_groups = count;
    for (size_t i = 0; i < count; i++) {
        reply->groups[i] = &groups[i];
        topo_group_place(&groups[i], &job->layout.axes[i], reply->rank);
    }
    return true;
}

static bool list_groups(const topo_query *query, Topod__V1__GetRankResponse *reply) {
    const topo_axis *axes = query->job->layout.axes;
    size_t growth = 0;
    for (size_t i = 0; i < reply->n_groups; i++)
        growth += topo_group_list_growth(reply->groups[i], &axes[i]);
    if (!may_list(query, &reply->base, growth))
        return false;
    for (size_t i = 0; i < reply->n_groups; i++)
        if (!topo_group_list(reply->groups[i], &axes[i], query->arena))
            return topo_fail_memory(query->error);
    return true;
}

bool topo_query_rank(const topo_query *query, const Topod__V1__GetRankRequest *request,
                     Topod__V1__GetRankResponse *reply) {
    const topo_job *job = query->job;
    topod__v1__get_rank_response__init(reply);
    uint32_t rank;
    if (!topo_query_worker(query, request->worker, &rank))
        return false;
    reply->revision = query->revision;
    reply->rank = rank;
    reply->rank_count = job->layout.rank_count;
    reply->parallelism = topo_query_allocated(
        query, topo_arena_copy(query->arena, &job->layout.parallelism, sizeof *reply->parallelism));
    if (!reply->parallelism)
        return false;
    reply->parallelism->data_parallel_rank = topo_layout_index(&job->layout, TOPO_KIND_DATA, rank);
    return fill_place(query, reply) && fill_groups(query, reply) &&
           list_held(query, &job->model.layers, TOPO_KIND_PIPELINE, rank, &reply->layers,
                     &reply->n_layers) &&
           list_held(query, &job->model.experts, TOPO_KIND_EXPERT, rank, &reply->experts,
                     &reply->n_experts) &&
           (!request->list_ranks || list_groups(query, reply));
}

static char *join_names(const topo_query *query, char *const *names, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += strlen(names[i]) + 1;
    char *joined = TOPO_QUERY_NEW(query, char, size), *end = joined;
    for (size_t i = 0; joined && i < count; i++)
        end = stpcpy(stpcpy(end, i ? "," : ""), names[i]);
    return joined;
}

/* The request's axes, as one. */
static bool find_axis(const topo_query *query, const Topod__V1__GetGroupsRequest *request,
                      topo_axis *axis) {
    const topo_layout *layout = &query->job->layout;
    if (!request->kind == !request->n_axes)
        return topo_fail(query->error, TOPO_INVALID_ARGUMENT, "give either `kind` or `axes`");
    if ((unsigned)request->kind >= TOPO_KIND_COUNT)
        return topo_fail(query->error, TOPO_INVALID_ARGUMENT, "kind %d is unknown",
                         (int)request->kind);
    axis->kind = (topo_kind)request->kind;
    if (axis->kind) {
        axis->name = topo_kind_name(axis->kind);
        axis->span = layout->kinds[axis->kind];
    } else {
        if (!topo_layout_combine(layout, request->axes, request->n_axes, &axis->span, query->error))
            return false;
        axis->name = join_names(query, request->axes, request->n_axes);
    }
    axis->rest = topo_span_rest(&axis->span, layout->rank_count);
    return axis->name;
}

static bool fill_own_group(const topo_query *query, const Topod__V1__GetGroupsRequest *request,
                           const topo_axis *axis, Topod__V1__GetGroupsResponse *reply) {
    uint32_t rank;
    if (!topo_query_worker(query, request->worker, &rank))
        return false;
    reply->group = TOPO_ARENA_NEW(query->arena, Topod__V1__Group, 1);
    if (!reply->group || !topo_group_init(reply->group, axis, query->arena))
        return topo_fail_memory(query->error);
    topo_group_place(reply->group, axis, rank);
    if (!request->list_ranks)
        return true;
    return may_list(query, &reply->base, topo_group_list_growth(reply->group, axis)) &&
           (topo_group_list(reply->group, axis, query->arena) || topo_fail_memory(query->error));
}

bool topo_query_groups(const topo_query *query, const Topod__V1__GetGroupsRequest *request,
                       Topod__V1__GetGroupsResponse *reply) {
    topod__v1__get_groups_response__init(reply);
    topo_axis axis;
    if (!find_axis(query, request, &axis))
        return false;
    reply->revision = query->revision;
    reply->device_list = topo_query_allocated(query, topo_groups_new(&axis, query->arena));
    if (!reply->device_list)
        return false;
    if (request->worker)
        return fill_own_group(query, request, &axis, reply);
    if (!request->list_ranks)
        return true;
    return may_list(query, &reply->base, topo_groups_list_growth(reply->device_list, &axis)) &&
           (topo_groups_list(reply->device_list, &axis, query->arena) ||
            topo_fail_memory(query->error));
}

static bool page_devices(topo_page *page, const topo_devices *devices) {
    page->bytes += strlen(devices->name);
    for (uint64_t device = page->start.item; devices->named && device < devices->count; device++) {
        char *name = topo_query_device_name(page->query, devices, (uint32_t)device);
        void **item = name ? topo_page_add(page, strlen(name), (topo_page_position){device}) : NULL;
        if (!item)
            return topo_page_full(page);
        *item = name;
    }
    return true;
}

static void add_located_hosts(const topo_job *job, Topod__V1__GetDevicesResponse *reply) {
    bool moved = job->assignment && (job->assignment->devices || job->assignment->n_hosts);
    Topod__V1__HostGroup **hosts = moved ? job->assignment->hosts : job->spec->hosts;
    size_t count = moved ? job->assignment->n_hosts : job->spec->n_hosts, size = 0, levels = 0;
    for (size_t i = 0; i < count; i++) {
        size += topo_field_size(topod__v1__host_group__get_packed_size(hosts[i]));
        levels += hosts[i]->n_location;
    }
    if (levels && size <= TOPO_MAX_REPLY / 2) {
        reply->hosts = hosts;
        reply->n_hosts = count;
    }
}

bool topo_query_devices(const topo_query *query, const Topod__V1__GetDevicesRequest *request,
                        Topod__V1__GetDevicesResponse *reply) {
    const topo_devices *devices = &query->job->devices;
    topod__v1__get_devices_response__init(reply);
    topo_page page;
    reply->devices = TOPO_QUERY_NEW(query, Topod__V1__DeviceConfigurationProto, 1);
    if (!reply->devices ||
        !topo_page_open(&page, query, topo_request_hash("GetDevices", NULL), request->page_size,
                        request->page_token) ||
        !page_devices(&page, devices))
        return false;
    topod__v1__device_configuration_proto__init(reply->devices);
    reply->devices->name = (char *)devices->name;
    reply->devices->num_devices = (int32_t)devices->count;
    reply->devices->n_device = page.count;
    reply->devices->device = (char **)page.items;
    if (!page.start.item)
        add_located_hosts(query->job, reply);
    reply->revision = query->revision;
    reply->next_page_token = page.next_token;
    return true;
}
