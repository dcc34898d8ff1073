#include "client/cli/codec/decode.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "client/cli/codec/node.h"
#include "client/cli/codec/scalar.h"
#include "client/lib/message.h"
#include "cmdline/nearest.h"
#include "rpc/field.h"
#include "rpc/protobuf.h"

/* As JSON with its zero values, a spec is up to twenty times its encoded size. */
#define FILE_LIMIT (64u << 20)
#define MOST_FIELDS 64

typedef struct {
    topo_arena *arena;
    topo_buf path; /* "model.tensors[2].shape" */
    topo_error *error;
} decoder;

/* Puts the line and the path in front of the error that has been set. */
static bool locate(decoder *in, const cli_node *node) {
    if (in->path.size)
        topo_error_prefix(in->error, "%s", topo_buf_text(&in->path));
    topo_error_prefix(in->error, "line %u", node->line);
    return false;
}

#define fail(in, node, ...)                                                                        \
    (topo_error_set((in)->error, TOPO_INVALID_ARGUMENT, __VA_ARGS__), locate(in, node))

static bool fail_kind(decoder *in, const cli_node *node, const char *expected) {
    if (node->kind == CLI_NODE_LIST || node->kind == CLI_NODE_MAP)
        return fail(in, node, "expected %s, but found %s", expected,
                    node->kind == CLI_NODE_LIST ? "a list" : "named fields");
    if (node->kind == CLI_NODE_NULL || node->kind == CLI_NODE_BLANK)
        return fail(in, node, "expected %s, but found %s", expected,
                    node->kind == CLI_NODE_NULL ? "null" : "nothing");
    return fail(in, node, "expected %s, but found \"%.200s\"", expected, node->text);
}

/* Whether `key` is `name` in lowerCamelCase. */
static bool is_camel_case_of(const char *key, const char *name) {
    for (; *name; key++, name++) {
        if (*key != (*name == '_' ? toupper((unsigned char)*++name) : *name))
            return false;
    }
    return !*key;
}

static const ProtobufCFieldDescriptor *find_field(const ProtobufCMessageDescriptor *type,
                                                  const char *key) {
    for (unsigned i = 0; i < TOPO_MIN(type->n_fields, MOST_FIELDS); i++) {
        if (strcmp(key, type->fields[i].name) == 0 || is_camel_case_of(key, type->fields[i].name))
            return &type->fields[i];
    }
    return NULL;
}

static bool fail_unknown(decoder *in, const ProtobufCMessageDescriptor *type, const cli_node *key) {
    cli_nearest nearest = {.typed = key->text};
    topo_buf known = {0};
    for (unsigned i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        if (field->type == PROTOBUF_C_TYPE_MESSAGE && find_field(field->descriptor, key->text)) {
            topo_buf_fini(&known);
            return fail(in, key, "unknown field \"%s\"; did you mean %s.%s?", key->text,
                        field->name, find_field(field->descriptor, key->text)->name);
        }
        cli_nearest_offer(&nearest, field->name);
        topo_buf_printf(&known, "%s%s", i ? ", " : "", field->name);
    }
    if (cli_nearest_is_likely(&nearest))
        (void)fail(in, key, "unknown field \"%.200s\"; did you mean %s?", key->text, nearest.name);
    else
        (void)fail(in, key, "unknown field \"%.200s\"; the nearest is %s, of %s", key->text,
                   nearest.name ? nearest.name : "none", topo_buf_text(&known));
    topo_buf_fini(&known);
    return false;
}

static bool decode_message(decoder *in, const ProtobufCMessageDescriptor *type,
                           const cli_node *node, ProtobufCMessage **out);

static bool decode_value(decoder *in, const ProtobufCFieldDescriptor *field, const cli_node *node,
                         void *value) {
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        return decode_message(in, field->descriptor, node, value);
    if (node->kind != CLI_NODE_SCALAR && node->kind != CLI_NODE_MERGE)
        return fail_kind(in, node, field->type == PROTOBUF_C_TYPE_STRING ? "text" : "one value");
    if (field->type != PROTOBUF_C_TYPE_STRING)
        return cli_read_scalar(field, node->text, value, in->error) || locate(in, node);
    *(char **)value = node->text;
    return true;
}

static bool decode_list(decoder *in, const ProtobufCFieldDescriptor *field, const cli_node *node,
                        char *message) {
    if (node->kind != CLI_NODE_LIST)
        return fail_kind(in, node, "a list, in [ ] or with a \"- \" before each item");
    size_t size = rpc_value_size(field->type), path_size = in->path.size, index = 0;
    char *values = topo_arena_calloc(in->arena, node->count, size);
    if (!values)
        return topo_fail_memory(in->error);
    for (const cli_node *item = node->first; item; item = item->next, index++) {
        topo_buf_printf(&in->path, "[%zu]", index);
        if (!decode_value(in, field, item, values + index * size))
            return false;
        topo_buf_truncate(&in->path, path_size);
    }
    *(void **)(message + field->offset) = values;
    *(size_t *)(message + field->quantifier_offset) = index;
    return true;
}

static bool decode_field(decoder *in, const ProtobufCFieldDescriptor *field, const cli_node *key,
                         ProtobufCMessage *message) {
    const cli_node *node = key->next;
    bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
    /* "megatron:" with nothing after it chooses that layout, with its defaults. */
    bool blank_counts = !repeated && field->type == PROTOBUF_C_TYPE_MESSAGE;
    if (node->kind == CLI_NODE_NULL || (node->kind == CLI_NODE_BLANK && !blank_counts))
        return true;

    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        uint32_t *chosen = (uint32_t *)((char *)message + field->quantifier_offset);
        if (*chosen)
            return fail(in, key, "%s and %s exclude each other; keep one",
                        protobuf_c_message_descriptor_get_field(message->descriptor, *chosen)->name,
                        field->name);
        *chosen = field->id;
    }
    size_t path_size = in->path.size;
    topo_buf_printf(&in->path, "%s%s", path_size ? "." : "", field->name);
    bool ok = repeated ? decode_list(in, field, node, (char *)message)
                       : decode_value(in, field, node, (char *)message + field->offset);
    topo_buf_truncate(&in->path, path_size);
    return ok;
}

/* `set` has a bit for each field that has its value. A map's own keys come before those that it
 * merges with "<<", and earlier merged maps before later ones. */
static bool decode_map(decoder *in, const cli_node *map, ProtobufCMessage *message, uint64_t *set) {
    if (map->kind != CLI_NODE_MAP)
        return fail_kind(in, map, "named fields");
    uint32_t lines[MOST_FIELDS] = {0};
    const cli_node *merged = NULL;
    for (const cli_node *key = map->first; key; key = key->next->next) {
        if (key->kind == CLI_NODE_MERGE && !merged) {
            merged = key->next;
            continue;
        }
        if (key->kind == CLI_NODE_MERGE)
            return fail(in, key, "<< is given twice; write <<: [*first, *second]");
        if (!key->text)
            return fail_kind(in, key, "a field's name");
        const ProtobufCFieldDescriptor *field = find_field(message->descriptor, key->text);
        if (!field)
            return fail_unknown(in, message->descriptor, key);
        size_t index = (size_t)(field - message->descriptor->fields);
        if (lines[index])
            return fail(in, key, "duplicate field %s, first given on line %u", field->name,
                        lines[index]);
        lines[index] = key->line;
        if (!(*set >> index & 1) && !decode_field(in, field, key, message))
            return false;
        *set |= UINT64_C(1) << index;
    }
    if (merged && merged->kind != CLI_NODE_LIST)
        return decode_map(in, merged, message, set);
    for (const cli_node *item = merged ? merged->first : NULL; item; item = item->next) {
        if (!decode_map(in, item, message, set))
            return false;
    }
    return true;
}

static bool decode_message(decoder *in, const ProtobufCMessageDescriptor *type,
                           const cli_node *node, ProtobufCMessage **out) {
    if (!(*out = client_message_new(type, in->arena)))
        return topo_fail_memory(in->error);
    return node->kind == CLI_NODE_BLANK || decode_map(in, node, *out, &(uint64_t){0});
}

/* Most JSON is YAML too, but not its surrogate pairs; and YAML may start with a brace. */
static cli_node *parse(const char *text, bool only_json, topo_arena *arena, topo_error *error) {
    size_t size = strlen(text);
    if (only_json)
        return cli_parse_json(text, size, arena, error);
    bool braced = text[strspn(text, " \t\n")] == '{';
    cli_node *root = braced ? cli_parse_json(text, size, arena, NULL) : NULL;
    return root ? root : cli_parse_yaml(text, size, arena, error);
}

void *cli_decode(const ProtobufCMessageDescriptor *type, const char *text, bool only_json,
                 topo_arena *arena, topo_error *error) {
    const cli_node *root = parse(text, only_json, arena, error);
    decoder in = {.arena = arena, .error = error};
    ProtobufCMessage *message = NULL;
    bool ok = root && decode_message(&in, type, root, &message);
    topo_buf_fini(&in.path);
    return ok ? message : NULL;
}

void *cli_decode_file(const ProtobufCMessageDescriptor *type, const char *path, topo_arena *arena,
                      topo_error *error) {
    topo_buf text = {0};
    if (!topo_read_text(path, FILE_LIMIT, &text, error))
        return NULL;
    const char *extension = strrchr(path, '.');
    void *message = cli_decode(type, topo_buf_text(&text),
                               extension && strcasecmp(extension, ".json") == 0, arena, error);
    if (!message)
        topo_error_prefix(error, "%s", strcmp(path, "-") == 0 ? "standard input" : path);
    topo_buf_fini(&text);
    return message;
}
