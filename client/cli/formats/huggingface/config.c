#include "client/cli/formats/huggingface/config.h"

#include <string.h>

#include "client/cli/formats/json.h"

void cli_config_fini(cli_config *config) {
    json_decref(config->main.object);
    json_decref(config->beside.object);
}

const json_t *cli_config_key(const cli_config *config, const char *key) {
    const json_t *nested =
        json_object_get(json_object_get(config->main.object, "text_config"), key);
    return nested ? nested : json_object_get(config->main.object, key);
}

/* The key may be in several objects. A text that is not JSON is a NaN, which was blanked. */
static bool spells(const char *text, const json_t *value) {
    json_t *typed =
        json_loads(text, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, NULL);
    bool same = !typed || json_equal(typed, value);
    json_decref(typed);
    return same;
}

/* jansson keeps no positions, so this finds the key in the text, and quotes its value as typed. */
static const char *describe_in(const cli_config_file *file, topo_arena *arena, const char *key,
                               const json_t *value) {
    const char *quoted = cli_arena_printf(arena, "\"%s\"", key), *at = file->text;
    for (int tries = 0; at && tries < 100 && (at = strstr(at, quoted)); at++, tries++) {
        const char *typed = at + strlen(quoted);
        typed += strspn(typed, " \t\n");
        if (*typed != ':' || !spells(typed + 1, value))
            continue;
        typed += 1 + strspn(typed + 1, " \t\n");
        size_t line = 1;
        for (const char *c = file->text; c < at; c++)
            line += *c == '\n';
        size_t length = *typed == '[' ? strcspn(typed, "]") + 1 : strcspn(typed, ",}\n");
        if (length > 60 || *typed == '{' || memchr(typed, '\n', length))
            return cli_arena_printf(arena, "%s: line %zu: %s", file->path, line, key);
        return cli_arena_printf(arena, "%s: line %zu: %s, which is %.*s,", file->path, line, key,
                                (int)length, typed);
    }
    return NULL;
}

const char *cli_config_describe(const cli_config *config, topo_arena *arena, const char *key,
                                const json_t *value) {
    const char *found = value ? describe_in(&config->main, arena, key, value) : NULL;
    if (value && !found)
        found = describe_in(&config->beside, arena, key, value);
    return found ? found
                 : cli_arena_printf(arena, "%s: %s%s", config->main.path,
                                    value ? "an item of " : "", key);
}

static bool refuse_key(const cli_reader *reader, const cli_config *config, const char *key,
                       const json_t *value, const char *complaint) {
    return cli_refuse(reader, "%s %s", cli_config_describe(config, reader->arena, key, value),
                      complaint);
}

static bool parse_file(const cli_reader *reader, cli_config_file *file) {
    char *copy = cli_need(topo_arena_strdup(reader->arena, file->text));
    file->object = cli_json_object(copy, strlen(copy), JSON_DECODE_INT_AS_REAL, reader->error);
    if (!file->object)
        topo_error_prefix(reader->error, "%s", file->path);
    return file->object;
}

/* The first of the keys that the config, or else its text_config, has a value for. */
static const json_t *first_given(const cli_config *config, const char *const keys[2],
                                 const char **key) {
    const json_t *objects[] = {config->main.object,
                               json_object_get(config->main.object, "text_config")};
    for (size_t i = 0; i < 4; i++) {
        const json_t *value = json_object_get(objects[i / 2], *key = keys[i % 2]);
        if (value && !json_is_null(value))
            return value;
    }
    return NULL;
}

static bool read_names(const cli_reader *reader, cli_config *config) {
    const json_t *classes = json_object_get(config->main.object, "architectures");
    config->class_name = json_string_value(json_array_get(classes, 0));
    config->type = json_string_value(json_object_get(config->main.object, "model_type"));
    bool empty = !classes || json_is_null(classes) ||
                 (json_is_array(classes) && json_array_size(classes) == 0);
    if (!config->class_name && !empty)
        return refuse_key(reader, config, "architectures", classes, "must be a list of names");
    return config->class_name || config->type ||
           cli_refuse(reader, "%s: has neither model_type nor architectures", config->main.path);
}

const char *cli_torch_dtype(const char *name) {
    static const char *const dtypes[][2] = {
        {"bfloat16", "BF16"}, {"float16", "F16"}, {"half", "F16"},
        {"float32", "F32"},   {"float", "F32"},   {"float64", "F64"},
    };
    for (size_t i = 0; name && i < TOPO_COUNT(dtypes); i++)
        if (strcmp(name, dtypes[i][0]) == 0)
            return dtypes[i][1];
    return NULL;
}

static bool read_dtype(const cli_reader *reader, cli_config *config) {
    const char *key;
    const json_t *value = first_given(config, (const char *[]){"dtype", "torch_dtype"}, &key);
    const char *name = json_string_value(value);
    if (name && strncmp(name, "torch.", strlen("torch.")) == 0)
        name += strlen("torch.");
    config->dtype = cli_torch_dtype(name);
    return !value || config->dtype || (name && strcmp(name, "auto") == 0) ||
           refuse_key(reader, config, key, value, "must be bfloat16, float16, float32 or float64");
}

/* As in vLLM, the file beside the config counts only if the config itself declares nothing. */
static bool read_quantisation(const cli_reader *reader, cli_config *config) {
    const char *key;
    const json_t *value =
        first_given(config, (const char *[]){"quantization_config", "compression_config"}, &key);
    if (!value && config->beside.text) {
        if (!parse_file(reader, &config->beside))
            return false;
        value = json_object_get(config->beside.object, key = "quantization");
        config->method = "modelopt";
        if (!value)
            value = config->beside.object;
    }
    if (!value)
        return true;
    if (!json_is_object(value))
        return refuse_key(reader, config, key, value, "must be an object");
    const json_t *method = json_object_get(value, "quant_method");
    if (method && !json_is_string(method))
        return refuse_key(reader, config, "quant_method", method, "must be a name");
    if (!config->method)
        config->method = json_object_get(value, "quant_algo") ? "modelopt" : "fp8";
    if (method)
        config->method = json_string_value(method);
    config->quantisation = value;
    return true;
}

bool cli_config_parse(const cli_reader *reader, cli_config *config) {
    return parse_file(reader, &config->main) && read_names(reader, config) &&
           read_dtype(reader, config) && read_quantisation(reader, config);
}
