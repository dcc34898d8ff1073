#include "client/cli/formats/json.h"

#include <string.h>

#include "topology/bounds.h"

/* jansson spends some 50 bytes on a value that takes 2 in the file, so the size of a file is too
 * loose a bound. An index of the largest model that a job can hold has this many. */
#define MAX_VALUES (TOPO_MAX_TENSORS + 1024)

static void blank_non_finite(char *text, size_t size) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < TOPO_COUNT(words); i++) {
        size_t length = strlen(words[i]);
        if (length <= size && memcmp(text, words[i], length) == 0) {
            memset(text, ' ', length);
            text[0] = '[';
            text[1] = ']';
        }
    }
}

/* Returns about the number of values. */
static size_t prepare(char *text, size_t size) {
    size_t values = 0;
    bool quoted = false;
    for (size_t at = 0; at < size; at++) {
        char c = text[at];
        if (c == '"')
            quoted = !quoted;
        else if (quoted)
            at += c == '\\';
        else if (c == ',' || c == '[' || c == '{')
            values++;
        else if (c == 'N' || c == 'I' || c == '-')
            blank_non_finite(text + at, size - at);
    }
    return values;
}

json_t *cli_json_object(char *text, size_t size, size_t flags, topo_error *error) {
    if (prepare(text, size) > MAX_VALUES) {
        topo_error_set(error, TOPO_INVALID_ARGUMENT, "has more than %u JSON values", MAX_VALUES);
        return NULL;
    }
    json_error_t cause;
    json_t *value = json_loadb(size ? text : "", size, flags | JSON_REJECT_DUPLICATES, &cause);
    if (json_is_object(value))
        return value;
    if (value)
        topo_error_set(error, TOPO_INVALID_ARGUMENT, "holds a list, where an object {...} belongs");
    else
        topo_error_set(error, TOPO_INVALID_ARGUMENT, "line %d: not valid JSON: %s", cause.line,
                       cause.text);
    json_decref(value);
    return NULL;
}
