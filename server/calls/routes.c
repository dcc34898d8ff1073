#include "server/calls/routes.h"

#include <stdio.h>

#include "server/calls/query.h"

static bool find_job_field(srv_route *route) {
    const ProtobufCMessageDescriptor *type = route->method->input;
    const char *path = route->method->job_field ? route->method->job_field : "job";
    if (!*path)
        return true;
    while (route->job_depth < SRV_JOB_FIELD_DEPTH) {
        char name[64];
        size_t length = strcspn(path, ".");
        snprintf(name, sizeof name, "%.*s", (int)length, path);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field_by_name(type, name);
        if (!field || field->label == PROTOBUF_C_LABEL_REPEATED ||
            field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
            return false;
        route->job_offsets[route->job_depth++] = field->offset;
        if (!path[length])
            return field->type == PROTOBUF_C_TYPE_STRING;
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            return false;
        type = field->descriptor;
        path += length + 1;
    }
    return false;
}

const char *srv_route_job(const srv_route *route, const ProtobufCMessage *request) {
    if (!route->job_depth)
        return NULL;
    const char *at = (const char *)request;
    for (size_t i = 0; at && i < route->job_depth; i++)
        memcpy(&at, at + route->job_offsets[i], sizeof at);
    return at ? at : "";
}

static bool add(srv_routes *routes, const srv_method *method, topo_error *error) {
    srv_route *route = TOPO_ARENA_NEW(&routes->arena, srv_route, 1);
    if (!route)
        return topo_fail_memory(error);
    route->method = method;
    route->handler = method->query ? &srv_query_handler : method->handler;
    route->index = routes->count++;
    routes->paths[route->index] = method->path;
    routes->methods[route->index] = (rpc_method){
        .path = method->path,
        .shape = method->shape,
        .request = method->input,
        .strict = method->strict,
        .max_request = method->max_request ? method->max_request : SRV_QUERY_MAX,
        .raw = method->request,
        .user = route,
    };
    return find_job_field(route) ||
           topo_fail(error, TOPO_INTERNAL, "%s has no field that names its job", method->path);
}

bool srv_routes_init(srv_routes *routes, const srv_service *const *services, topo_error *error) {
    *routes = (srv_routes){.health_count = services[0]->method_count};
    size_t count = 0;
    for (const srv_service *const *service = services; *service; service++)
        count += (*service)->method_count;
    routes->methods = TOPO_ARENA_NEW(&routes->arena, rpc_method, count);
    routes->paths = TOPO_ARENA_NEW(&routes->arena, const char *, count);
    if (!routes->methods || !routes->paths)
        return topo_fail_memory(error);
    for (const srv_service *const *service = services; *service; service++)
        for (size_t i = 0; i < (*service)->method_count; i++)
            if (!add(routes, &(*service)->methods[i], error))
                return false;
    return true;
}

void srv_routes_fini(srv_routes *routes) {
    topo_arena_fini(&routes->arena);
}
