#include "client/cli/codec/scalar.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "client/cli/codec/show.h"
#include "rpc/field.h"
#include "rpc/protobuf.h"

static bool is_digit(char character) {
    return isdigit((unsigned char)character);
}

/* Exact, with no floating point: every digit that lies right of the point must be 0. */
static bool parse_whole(const char *text, uint64_t *out) {
    size_t length = strcspn(text, "eE");
    uint64_t power = 0;
    bool shrinks = false;
    if (text[length]) {
        const char *digits = text + length + 1;
        shrinks = *digits == '-';
        digits += shrinks || *digits == '+';
        if (!topo_parse_u64(digits, strlen(digits), &power) || power > 64)
            return false;
    }
    if (!is_digit(*text))
        return false;

    /* How many digits lie left of the point, once the exponent has moved it. */
    int64_t whole = shrinks ? -(int64_t)power : (int64_t)power;
    size_t point = strcspn(text, ".eE");
    for (size_t i = 0; i < point; i++)
        whole += is_digit(text[i]);

    *out = 0;
    for (size_t i = 0; i < length || whole > 0; i++) {
        if (i < length && (i == point || (text[i] == '_' && is_digit(text[i + 1]))))
            continue;
        if (i < length && !is_digit(text[i]))
            return false;
        unsigned digit = i < length ? (unsigned)(text[i] - '0') : 0;
        if (whole-- > 0
                ? __builtin_mul_overflow(*out, 10, out) || __builtin_add_overflow(*out, digit, out)
                : digit != 0)
            return false;
    }
    return true;
}

static bool read_integer(const ProtobufCFieldDescriptor *field, const char *text, void *value,
                         topo_error *error) {
    bool wide = rpc_value_size(field->type) == sizeof(uint64_t),
         is_signed = rpc_field_is_signed(field);
    uint64_t most = (wide ? UINT64_MAX : UINT32_MAX) >> is_signed, below = is_signed ? most + 1 : 0;
    bool negative = *text == '-';
    uint64_t number;
    if (!parse_whole(text + (negative || *text == '+'), &number) ||
        number > (negative ? below : most))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "\"%.200s\" is not a whole number from %s%" PRIu64 " to %" PRIu64, text,
                         is_signed ? "-" : "", below, most);
    number = negative ? -number : number;
    if (wide)
        *(uint64_t *)value = number;
    else
        *(uint32_t *)value = (uint32_t)number;
    return true;
}

static bool read_bool(const char *text, protobuf_c_boolean *value, topo_error *error) {
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < TOPO_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2 == 1;
            return true;
        }
    }
    return topo_fail(error, TOPO_INVALID_ARGUMENT, "\"%.200s\" is neither true nor false", text);
}

/* `name` is in capitals, with underscores. */
static bool names_value(const char *text, const char *name) {
    for (; *text && (*text == '-' ? '_' : toupper((unsigned char)*text)) == *name; text++)
        name++;
    return !*text && !*name;
}

static bool read_enum(const ProtobufCEnumDescriptor *type, const char *text, int *value,
                      topo_error *error) {
    uint64_t number;
    bool numeric = topo_parse_u64(text, strlen(text), &number);
    for (unsigned i = 0; i < type->n_values; i++) {
        const ProtobufCEnumValue *known = &type->values[i];
        const char *short_name = rpc_enum_short_name(type, known->name);
        if (numeric ? number == (uint64_t)known->value
                    : names_value(text, known->name) || names_value(text, short_name)) {
            *value = known->value;
            return true;
        }
    }

    topo_buf hint = {0};
    for (unsigned i = 1; i < type->n_values; i++) {
        topo_buf_puts(&hint, i == 1 ? "" : i + 1 < type->n_values ? ", " : " or ");
        rpc_append_enum(&hint, type, type->values[i].value);
    }
    topo_error_set(error, TOPO_INVALID_ARGUMENT, "\"%.200s\" is not %s", text,
                   topo_buf_text(&hint));
    topo_buf_fini(&hint);
    return false;
}

bool cli_read_scalar(const ProtobufCFieldDescriptor *field, const char *text, void *value,
                     topo_error *error) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        return read_bool(text, value, error);
    case PROTOBUF_C_TYPE_ENUM:
        return read_enum(field->descriptor, text, value, error);
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_DOUBLE:
        return topo_fail(error, TOPO_UNIMPLEMENTED,
                         "a field of this type cannot be given in a file");
    default:
        return read_integer(field, text, value, error);
    }
}
