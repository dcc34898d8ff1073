#include "rpc/service.h"

#include <stdlib.h>

#define FIRST_SLOT_COUNT 64

static void note_largest(rpc_connection *connection, void *context) {
    rpc_session **largest = context;
    rpc_session *session = &connection->session;
    if (!session->fault.what && (!*largest || session->held > (*largest)->held))
        *largest = session;
}

/* Refusing whoever happens to ask next would let one client shut out all the others. */
static void evict_largest(rpc_engine *engine) {
    rpc_session *largest = NULL;
    rpc_service_each_connection(TOPO_CONTAINER_OF(engine, rpc_service, engine), note_largest,
                                &largest);
    if (largest)
        rpc_session_abort(largest, TOPO_RESOURCE_EXHAUSTED,
                          "it held the most memory when the server reached its limit", NULL);
}

static rpc_limits with_defaults(rpc_limits limits) {
    rpc_limits all = RPC_DEFAULT_LIMITS;
    if (limits.max_streams)
        all.max_streams = TOPO_MIN(limits.max_streams, INT32_MAX);
    if (limits.max_header_bytes)
        all.max_header_bytes = TOPO_MIN(limits.max_header_bytes, INT32_MAX);
    if (limits.max_connection_bytes)
        all.max_connection_bytes = limits.max_connection_bytes;
    if (limits.max_server_bytes)
        all.max_server_bytes = limits.max_server_bytes;
    if (limits.handshake_timeout_ms)
        all.handshake_timeout_ms = TOPO_MIN(limits.handshake_timeout_ms, INT64_MAX);
    if (limits.request_timeout_ms)
        all.request_timeout_ms = TOPO_MIN(limits.request_timeout_ms, INT64_MAX);
    return all;
}

bool rpc_service_init(rpc_service *service, const rpc_method *methods, size_t count,
                      rpc_limits limits, uint64_t (*clock_ns)(void)) {
    *service = (rpc_service){
        .limits = with_defaults(limits),
        .callbacks = rpc_session_callbacks_new(),
        .option = rpc_session_option_new(),
    };
    rpc_engine_init(&service->engine, clock_ns);
    service->engine.max_held = (size_t)service->limits.max_server_bytes;
    service->engine.over_budget = evict_largest;
    rpc_slab_init(&service->slab, &service->engine.pool);
    topo_list_init(&service->idle);
    topo_list_init(&service->busy);

    bool ok = service->callbacks && service->option;
    for (size_t i = 0; ok && i < count; i++)
        ok = topo_map_puts(&service->methods, methods[i].path, (void *)&methods[i]);
    if (!ok) {
        rpc_service_fini(service);
        return false;
    }
    rpc_connection_set_callbacks(service->callbacks);
    nghttp2_option_set_max_deflate_dynamic_table_size(service->option, RPC_REPLY_HEADER_TABLE_SIZE);
#ifdef HAVE_NGHTTP2_RESET_RATE_LIMIT
    /* nghttp2 sends GOAWAY at the 1,001st quick cancel, but a client may well drop every stream. */
    nghttp2_option_set_stream_reset_rate_limit(service->option,
                                               1000 + 4 * service->limits.max_streams, 1000);
#endif
    return true;
}

void rpc_service_fini(rpc_service *service) {
    nghttp2_session_callbacks_del(service->callbacks);
    nghttp2_option_del(service->option);
    topo_map_fini(&service->methods);
    free(service->slots);
    rpc_slab_fini(&service->slab);
    rpc_engine_fini(&service->engine);
}

static bool add_slots(rpc_service *service) {
    uint32_t count = service->slot_count ? service->slot_count * 2 : FIRST_SLOT_COUNT;
    rpc_call_slot *slots = count ? realloc(service->slots, count * sizeof *slots) : NULL;
    if (!slots)
        return false;
    for (uint32_t i = service->slot_count; i < count; i++)
        slots[i] = (rpc_call_slot){.next_free = i + 1};
    service->slots = slots;
    service->slot_count = count;
    return true;
}

bool rpc_service_add_call(rpc_service *service, rpc_call *call) {
    if (service->first_free == service->slot_count && !add_slots(service))
        return false;
    uint32_t index = service->first_free;
    rpc_call_slot *slot = &service->slots[index];
    service->first_free = slot->next_free;
    slot->call = call;
    call->id = (rpc_call_id)++slot->generation << 32 | index;
    return true;
}

void rpc_service_remove_call(rpc_service *service, const rpc_call *call) {
    uint32_t index = (uint32_t)call->id;
    rpc_call_slot *slot = &service->slots[index];
    slot->call = NULL;
    if (slot->generation == UINT32_MAX)
        return; /* retired, so that no id comes twice */
    slot->next_free = service->first_free;
    service->first_free = index;
}

rpc_call *rpc_service_find_call(const rpc_service *service, rpc_call_id id) {
    uint32_t index = (uint32_t)id;
    rpc_call *call = index < service->slot_count ? service->slots[index].call : NULL;
    return call && call->id == id && !call->ended ? call : NULL;
}

void rpc_service_each_call(const rpc_service *service, void (*visit)(rpc_call *call, void *context),
                           void *context) {
    for (uint32_t i = 0; i < service->slot_count; i++) {
        rpc_call *call = service->slots[i].call;
        if (call && call->begun && !call->ended)
            visit(call, context);
    }
}

void rpc_service_each_connection(rpc_service *service,
                                 void (*visit)(rpc_connection *connection, void *context),
                                 void *context) {
    TOPO_LIST_FOREACH (link, &service->busy)
        visit(TOPO_CONTAINER_OF(link, rpc_connection, link), context);
    TOPO_LIST_FOREACH (link, &service->idle)
        visit(TOPO_CONTAINER_OF(link, rpc_connection, link), context);
}

bool rpc_service_shed_idle(rpc_service *service, uint64_t idle_ms) {
    uint64_t now_ms = rpc_engine_tick(&service->engine);
    TOPO_LIST_FOREACH (link, &service->idle) {
        rpc_connection *connection = TOPO_CONTAINER_OF(link, rpc_connection, link);
        if (now_ms - connection->idle_since_ms < idle_ms)
            break;
        if (!connection->session.fault.what) {
            rpc_session_abort(&connection->session, TOPO_UNAVAILABLE, "it was idle", NULL);
            return true;
        }
    }
    return false;
}
