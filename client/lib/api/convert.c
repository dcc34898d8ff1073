#include "client/lib/api/convert.h"

#include <string.h>

#include "client/lib/message.h"

/* A field in the message that has it. */
typedef struct {
    const ProtobufCFieldDescriptor *field;
    ProtobufCMessage *owner;
} place;

static void *value_at(place at) {
    return CLIENT_AT(void, at.owner, at.field->offset);
}

static size_t *count_at(place at) {
    return CLIENT_AT(size_t, at.owner, at.field->quantifier_offset);
}

/* The number of the chosen field of a oneof; NULL for a field that is in none. */
static uint32_t *choice_at(place at) {
    return at.field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF
               ? CLIENT_AT(uint32_t, at.owner, at.field->quantifier_offset)
               : NULL;
}

/* ---- From a caller's struct ---- */

bool api_widen(const void *given, const char *name, void *out, size_t size, topo_error *error) {
    memset(out, 0, size);
    size_t given_size = given ? *(const size_t *)given : size;
    if (given_size < sizeof(size_t))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "%s.struct_size is %zu; set it to sizeof(%s)", name, given_size, name);
    if (given_size > size)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "%s.struct_size is %zu, but libtopod " TOPOD_VERSION
                         " knows %zu: it is not set, or the program needs a newer library",
                         name, given_size, size);
    if (given)
        memcpy(out, given, given_size);
    return true;
}

static bool is_set(const api_field *member, const char *given) {
    if (member->count_offset)
        return *CLIENT_AT(const size_t, given, member->count_offset) > 0;
    for (size_t i = 0; i < member->size; i++)
        if (given[member->offset + i])
            return true;
    return false;
}

static bool put_array(const api_field *member, const char *given, place to, topo_arena *arena,
                      topo_error *error) {
    size_t count = *CLIENT_AT(const size_t, given, member->count_offset);
    void **items = *CLIENT_AT(void **const, given, member->offset);
    if (!items)
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "is NULL, but its count is %zu", count);
    if (to.field->type == PROTOBUF_C_TYPE_BYTES) {
        *(ProtobufCBinaryData *)value_at(to) = (ProtobufCBinaryData){count, (uint8_t *)items};
        return true;
    }
    for (size_t i = 0; i < count && (member->type || to.field->type == PROTOBUF_C_TYPE_STRING); i++)
        if (!items[i])
            return topo_fail(error, TOPO_INVALID_ARGUMENT, "item %zu is NULL", i);
    void **converted = member->type ? TOPO_ARENA_NEW(arena, void *, count) : items;
    if (!converted)
        return topo_fail_memory(error);
    for (size_t i = 0; i < count && member->type; i++)
        if (!(converted[i] = api_to_message(member->type, items[i], arena, error)))
            return false;
    *(void ***)value_at(to) = converted;
    *count_at(to) = count;
    return true;
}

static bool put_value(const api_field *member, const char *given, place to, topo_arena *arena,
                      topo_error *error) {
    const void *value = given + member->offset;
    uint32_t *choice = choice_at(to);
    if (choice && *choice && !is_set(member, given))
        return true;
    if (choice && *choice)
        return topo_fail(
            error, TOPO_INVALID_ARGUMENT, "give this or %s, not both",
            protobuf_c_message_descriptor_get_field(to.owner->descriptor, *choice)->name);
    if (choice)
        *choice = to.field->id;

    if (member->type) {
        *(void **)value_at(to) = api_to_message(member->type, *(void *const *)value, arena, error);
        return *(void **)value_at(to) != NULL;
    }
    if (to.field->type == PROTOBUF_C_TYPE_BOOL)
        *(protobuf_c_boolean *)value_at(to) = *(const bool *)value;
    else
        memcpy(value_at(to), value, member->size);
    return true;
}

bool api_fill_message(const api_type *type, const void *given, ProtobufCMessage *message,
                      topo_arena *arena, topo_error *error) {
    char *whole = topo_arena_alloc(arena, type->size);
    if (!whole)
        return topo_fail_memory(error);
    if (!api_widen(given, type->name, whole, type->size, error))
        return false;
    for (const api_field *member = type->fields; member->name; member++) {
        if (!is_set(member, whole) && !member->fallback)
            continue;
        place to;
        to.field = client_field(message, member->path, arena, &to.owner);
        if (arena->failed)
            return topo_fail_memory(error);
        bool ok =
            !to.field
                ? type->lenient ||
                      topo_fail(error, TOPO_INVALID_ARGUMENT, "this call does not take it")
                : (member->count_offset ? put_array : put_value)(member, whole, to, arena, error);
        if (!ok) {
            topo_error_prefix(error, "%s.%s", type->name, member->name);
            return false;
        }
    }
    return true;
}

void *api_to_message(const api_type *type, const void *given, topo_arena *arena,
                     topo_error *error) {
    ProtobufCMessage *message = client_message_new(type->message, arena);
    bool ok = !given     ? topo_fail(error, TOPO_INVALID_ARGUMENT, "the %s is NULL", type->name)
              : !message ? topo_fail_memory(error)
                         : api_fill_message(type, given, message, arena, error);
    return ok ? message : NULL;
}

/* ---- To a result ---- */

static bool new_struct(const api_type *type, const ProtobufCMessage *message, void **out,
                       topo_arena *arena, topo_error *error) {
    *out = topo_arena_calloc(arena, 1, type->size);
    return *out ? api_fill_struct(type, message, *out, arena, error) : topo_fail_memory(error);
}

/* Whether an earlier array of the table has the same length member. */
static bool shares_count(const api_type *type, const api_field *member) {
    for (const api_field *earlier = type->fields; earlier < member; earlier++)
        if (earlier->count_offset == member->count_offset)
            return true;
    return false;
}

static bool take_array(const api_type *type, const api_field *member, place from, char *out,
                       topo_arena *arena, topo_error *error) {
    const ProtobufCBinaryData *bytes =
        from.field->type == PROTOBUF_C_TYPE_BYTES ? value_at(from) : NULL;
    size_t count = bytes ? bytes->len : *count_at(from);
    void **items = bytes ? (void *)bytes->data : *(void **)value_at(from);
    size_t *length = CLIENT_AT(size_t, out, member->count_offset);
    if (shares_count(type, member) && *length != count)
        return topo_fail(error, TOPO_INTERNAL, "the reply's %s has %zu items instead of %zu",
                         member->path, count, *length);
    void **converted = member->type ? TOPO_ARENA_NEW(arena, void *, count) : items;
    if (member->type && !converted)
        return topo_fail_memory(error);
    for (size_t i = 0; i < count && member->type; i++)
        if (!new_struct(member->type, items[i], &converted[i], arena, error))
            return false;
    *CLIENT_AT(void **, out, member->offset) = converted;
    *length = count;
    return true;
}

static bool take_value(const api_field *member, place from, char *out, topo_arena *arena,
                       topo_error *error) {
    void *value = out + member->offset;
    if (choice_at(from) && *choice_at(from) != from.field->id)
        return true;
    if (member->type) {
        const ProtobufCMessage *inner = *(ProtobufCMessage **)value_at(from);
        return !inner || new_struct(member->type, inner, value, arena, error);
    }
    if (from.field->type == PROTOBUF_C_TYPE_BOOL)
        *(bool *)value = *(protobuf_c_boolean *)value_at(from);
    else
        memcpy(value, value_at(from), member->size);
    return true;
}

bool api_fill_struct(const api_type *type, const ProtobufCMessage *message, void *out,
                     topo_arena *arena, topo_error *error) {
    *(size_t *)out = type->size;
    for (const api_field *member = type->fields; member->name; member++) {
        /* An absent message on the way is made, so that its strings are empty and not NULL. */
        place from;
        from.field = client_field(message, member->path, arena, &from.owner);
        if (!from.field)
            return topo_fail_memory(error);
        if (!(member->count_offset ? take_array(type, member, from, out, arena, error)
                                   : take_value(member, from, out, arena, error)))
            return false;
    }
    return true;
}
