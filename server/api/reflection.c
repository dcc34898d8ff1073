/* grpc.reflection.v1 and v1alpha. Their messages are the same on the wire, so one handler serves
 * both. */
#include "grpc/reflection/v1/reflection.pb-c.h"
#include "server/api/api.h"
#include "server/api/schemas.h"

#define ASKS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##name
#define ANSWERS(name) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##name

/* A response, with room for whichever part it has. */
typedef struct {
    Grpc__Reflection__V1__ServerReflectionResponse message;
    Grpc__Reflection__V1__FileDescriptorResponse files;
    Grpc__Reflection__V1__ExtensionNumberResponse extensions;
    Grpc__Reflection__V1__ListServiceResponse services;
    Grpc__Reflection__V1__ErrorResponse failure;
    topo_arena arena;
} response;

static bool answer_files(response *out, const srv_schema_files *found) {
    grpc__reflection__v1__file_descriptor_response__init(&out->files);
    out->files.file_descriptor_proto = found->items;
    out->files.n_file_descriptor_proto = found->count;
    out->message.message_response_case = ANSWERS(FILE_DESCRIPTOR_RESPONSE);
    out->message.file_descriptor_response = &out->files;
    return true;
}

static bool answer_no_extensions(response *out, char *type) {
    grpc__reflection__v1__extension_number_response__init(&out->extensions);
    out->extensions.base_type_name = type;
    out->message.message_response_case = ANSWERS(ALL_EXTENSION_NUMBERS_RESPONSE);
    out->message.all_extension_numbers_response = &out->extensions;
    return true;
}

static bool answer_services(response *out, topo_error *error) {
    typedef Grpc__Reflection__V1__ServiceResponse item;
    size_t count = 0;
    while (srv_services[count])
        count++;
    item *items = TOPO_ARENA_NEW(&out->arena, item, count);
    item **pointers = TOPO_ARENA_NEW(&out->arena, item *, count);
    if (!items || !pointers)
        return topo_fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        grpc__reflection__v1__service_response__init(pointers[i] = &items[i]);
        items[i].name = (char *)srv_services[i]->name;
    }
    grpc__reflection__v1__list_service_response__init(&out->services);
    out->services.service = pointers;
    out->services.n_service = count;
    out->message.message_response_case = ANSWERS(LIST_SERVICES_RESPONSE);
    out->message.list_services_response = &out->services;
    return true;
}

static bool answer(const Grpc__Reflection__V1__ServerReflectionRequest *in, response *out,
                   topo_error *error) {
    srv_schema_files found;
    switch (in->message_request_case) {
    case ASKS(FILE_BY_FILENAME):
        return srv_schema_by_path(in->file_by_filename, &out->arena, &found, error) &&
               answer_files(out, &found);
    case ASKS(FILE_CONTAINING_SYMBOL):
        return srv_schema_by_symbol(in->file_containing_symbol, &out->arena, &found, error) &&
               answer_files(out, &found);
    case ASKS(FILE_CONTAINING_EXTENSION):
        return topo_fail(error, TOPO_NOT_FOUND, "these schemas have no extensions");
    case ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE):
        return srv_schema_by_symbol(in->all_extension_numbers_of_type, &out->arena, &found,
                                    error) &&
               answer_no_extensions(out, in->all_extension_numbers_of_type);
    case ASKS(LIST_SERVICES):
        return answer_services(out, error);
    default:
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "the request asks for nothing; set one of message_request");
    }
}

static void on_request(srv_call *call, ProtobufCMessage *message) {
    Grpc__Reflection__V1__ServerReflectionRequest *in = (void *)message;
    response out = {.message = GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__INIT};
    out.message.valid_host = in->host;
    out.message.original_request = in;
    topo_error error;
    if (!answer(in, &out, &error)) {
        grpc__reflection__v1__error_response__init(&out.failure);
        out.failure.error_code = (int32_t)error.code;
        out.failure.error_message = error.message;
        out.message.message_response_case = ANSWERS(ERROR_RESPONSE);
        out.message.error_response = &out.failure;
    }
    if (rpc_call_send(call->rpc, &out.message.base) && !rpc_call_has_room(call->rpc))
        rpc_call_pause(call->rpc);
    topo_arena_fini(&out.arena);
}

static void on_writable(srv_call *call) {
    rpc_call_resume(call->rpc);
}

static void on_half_close(srv_call *call) {
    rpc_call_finish(call->rpc, TOPO_OK, NULL);
}

static const srv_handler handler = {
    .message = on_request, .half_close = on_half_close, .writable = on_writable};

#define SERVICE(version)                                                                           \
    {                                                                                              \
        "grpc.reflection." version ".ServerReflection",                                            \
            &(const srv_method){                                                                   \
                .path = "/grpc.reflection." version ".ServerReflection/ServerReflectionInfo",      \
                .shape = RPC_BIDI_STREAM,                                                          \
                .input = &grpc__reflection__v1__server_reflection_request__descriptor,             \
                .role = SRV_ROLE_READER,                                                           \
                .job_field = SRV_NO_JOB,                                                           \
                .endless = true,                                                                   \
                .handler = &handler,                                                               \
            },                                                                                     \
            1,                                                                                     \
    }

const srv_service srv_reflection_service = SERVICE("v1");
const srv_service srv_reflection_alpha_service = SERVICE("v1alpha");
