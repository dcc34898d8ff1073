#include "client/cli/formats/huggingface/build.h"

#include "topology/dtype.h"

void *cli_build_grow(cli_build *b, void *array, size_t count, size_t size) {
    if (count & (count - 1)) /* the room doubles at each power of two */
        return array;
    void *larger = cli_need(topo_arena_calloc(b->scope.arena, TOPO_MAX(2 * count, 1), size));
    return count ? memcpy(larger, array, count * size) : larger;
}

const void *cli_build_note(topo_map *map, const void *key, size_t size, const void *value) {
    const void *earlier = topo_map_get(map, key, size);
    if (!earlier && !topo_map_put(map, key, size, (void *)value))
        cli_need(NULL);
    return earlier;
}

void *cli_build_merge(cli_build *b, ProtobufCMessage *message, const cli_statement *origin) {
    uintptr_t head[] = {(uintptr_t)message->descriptor, (uintptr_t)origin};
    size_t size = sizeof head + protobuf_c_message_get_packed_size(message);
    uint8_t *key = memcpy(CLI_ARENA_NEW(b->scope.arena, uint8_t, size), head, sizeof head);
    protobuf_c_message_pack(message, key + sizeof head);
    const void *earlier = cli_build_note(&b->merged, key, size, message);
    return earlier ? (void *)earlier : message;
}

cli_value cli_build_clause(cli_build *b, cli_clause clause) {
    return cli_evaluate(&b->scope, b->scope.statement->clauses[clause]);
}

const char *cli_build_reason(cli_build *b) {
    const cli_expression *because = b->scope.statement->clauses[CLI_CLAUSE_BECAUSE];
    const char *text = because->op == CLI_OP_TEXT
                           ? because->text
                           : cli_as_text(&b->scope, cli_evaluate(&b->scope, because));
    return cli_scope_fill(&b->scope, text, true);
}

const char *cli_build_dtype(cli_build *b) {
    cli_value value = cli_build_clause(b, CLI_CLAUSE_TYPE);
    if (value.kind == CLI_NULL)
        return NULL;
    const char *name = cli_as_text(&b->scope, value);
    const char *dtype = topo_dtype_nearest(name);
    if (!dtype)
        cli_scope_reject(&b->scope, value, "must be a dtype, such as \"BF16\" or \"F32\"");
    return dtype;
}

void cli_build_refuse(cli_build *b, const char *format, ...) {
    if (b->scope.failed)
        return;
    va_list args;
    va_start(args, format);
    topo_error_setv(b->reader->error, TOPO_INVALID_ARGUMENT, format, args);
    va_end(args);
    b->scope.failed = true;
}

/* ---- What the rules can ask ---- */

static const json_t *key(cli_scope *scope, const char *name) {
    return cli_config_key(((cli_build *)scope)->config, name);
}

static const char *describe(cli_scope *scope, cli_value value) {
    return cli_config_describe(((cli_build *)scope)->config, scope->arena, value.key, value.json);
}

static cli_value stored(cli_scope *scope, const char *name) {
    cli_build *b = (cli_build *)scope;
    if (!b->checkpoint->file_count)
        return (cli_value){0};
    const cli_stored_tensor *tensor = cli_checkpoint_find(b->checkpoint, name);
    if (!tensor)
        return cli_json_value(json_false(), NULL);
    json_t *header = json_object_get(b->headers, name);
    if (!header) {
        json_t *shape = cli_need(json_array());
        for (size_t i = 0; i < tensor->dim_count; i++)
            json_array_append_new(shape, cli_need(json_real((double)tensor->shape[i])));
        header = cli_need(json_pack("{ssso}", "dtype", tensor->dtype, "shape", shape));
        if (json_object_set_new(b->headers, name, header) != 0)
            cli_need(NULL);
    }
    return cli_json_value(header, NULL);
}

static cli_value listed(cli_scope *scope, const json_t *collection) {
    cli_build *b = (cli_build *)scope;
    topo_error error;
    const json_t *found = NULL;
    cli_scope_find(scope, "module"); /* on which the answer depends */
    if (!scope->failed &&
        !cli_module_lists_find(&(cli_reader){scope->arena, &error}, &b->lists, collection,
                               b->module_names, b->module_names[1] ? 2 : 1, &found))
        cli_build_refuse(b, "%s: %s", b->config->main.path, error.message);
    scope->steps += b->lists.work;
    b->lists.work = 0;
    return cli_json_value(found, NULL);
}

const cli_scope_host cli_build_host = {key, describe, stored, listed};
