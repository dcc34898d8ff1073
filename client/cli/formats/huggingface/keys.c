#include "client/cli/formats/huggingface/keys.h"

#include <string.h>

#include "base/text.h"

json_t *cli_key(const cli_keys *keys, const char *key) {
    json_t *value = json_object_get(keys->object, key);
    return json_is_null(value) ? NULL : value;
}

/* jansson keeps no positions, so this finds the key in the text, and quotes its value as typed. */
static const char *describe(const cli_keys *keys, const char *key) {
    const char *quoted = cli_sprintf(keys->cli, "\"%s\"", key);
    for (const char *at = keys->text; (at = strstr(at, quoted)); at++) {
        const char *value = at + strlen(quoted);
        value += strspn(value, " \t\n");
        if (*value != ':')
            continue;
        value += 1 + strspn(value + 1, " \t\n");
        size_t line = 1;
        for (const char *c = keys->text; c < at; c++)
            line += *c == '\n';
        size_t length = *value == '[' ? strcspn(value, "]") + 1 : strcspn(value, ",}\n");
        if (length > 60 || memchr(value, '\n', length))
            return cli_sprintf(keys->cli, "line %zu: %s", line, key);
        return cli_sprintf(keys->cli, "line %zu: %s, which is %.*s,", line, key, (int)length,
                           value);
    }
    return key;
}

bool cli_key_fail(const cli_keys *keys, const char *key, const char *format, ...) {
    topo_buf rest = {0};
    va_list args;
    va_start(args, format);
    topo_buf_vprintf(&rest, format, args);
    va_end(args);
    return cli_fail(keys->cli, "%s %s", describe(keys, key), cli_keep(keys->cli, &rest));
}

bool cli_json_size(const json_t *value, uint64_t *out) {
    if (json_is_string(value))
        return topo_parse_u64(json_string_value(value), json_string_length(value), out) &&
               *out <= CLI_MAX_SIZE;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < 0 || number > CLI_MAX_SIZE)
        return false;
    *out = (uint64_t)number;
    return (double)*out == number;
}

bool cli_key_optional(const cli_keys *keys, const char *key, uint64_t least, uint64_t *out) {
    const json_t *value = cli_key(keys, key);
    if (value && (!cli_json_size(value, out) || *out < least))
        return cli_key_fail(keys, key, "must be a whole number from %d to %d", (int)least,
                            CLI_MAX_SIZE);
    return true;
}

bool cli_key_size(const cli_keys *keys, const char *key, uint64_t *out) {
    if (!cli_key(keys, key))
        return cli_key_fail(keys, key, "must be given: the shapes of tensors follow from it");
    return cli_key_optional(keys, key, 1, out);
}

bool cli_key_flag(const cli_keys *keys, const char *key, unsigned bits, unsigned *out) {
    const json_t *value = cli_key(keys, key);
    if (value && !json_is_boolean(value))
        return cli_key_fail(keys, key, "must be true or false, without quotes");
    if (json_is_true(value))
        *out |= bits;
    return true;
}
