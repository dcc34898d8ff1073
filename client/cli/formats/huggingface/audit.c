#include "client/cli/formats/huggingface/audit.h"

#include <inttypes.h>

#include "base/text.h"
#include "client/cli/framework/print.h"

void cli_audit_fini(cli_audit *audit) {
    topo_map_fini(&audit->claimed);
}

void cli_fill_name(const char *pattern, uint64_t layer, uint64_t expert, char out[CLI_NAME_SIZE]) {
    size_t size = 0;
    for (const char *at = pattern; *at; at++) {
        if (*at != '{') {
            out[size++] = *at;
            continue;
        }
        uint64_t number = at[1] == 'l' ? layer : expert;
        size += (size_t)snprintf(out + size, CLI_NAME_SIZE - size, "%" PRIu64, number);
        at += strcspn(at, "}");
    }
    out[size] = '\0';
}

static bool check_stored(const cli_audit *audit, const Topod__V1__TensorSpec *tensor,
                         const char *name, const cli_stored_tensor *stored,
                         const cli_stored_tensor *sibling) {
    cli_context *cli = audit->cli;
    const cli_checkpoint *checkpoint = audit->checkpoint;
    if (!stored)
        return cli_fail(cli, "%s: lacks the tensor %s, which %s calls for",
                        checkpoint->file_count == 1 ? checkpoint->files[0]->path
                                                    : checkpoint->folder,
                        name, audit->config->path);
    if (!cli_stored_has_shape(stored, tensor->shape, tensor->n_shape))
        return cli_fail(cli, "%s: %s has the shape %s, but %s makes it %s", stored->file->path,
                        name, cli_show_shape(cli, stored->shape, stored->dim_count),
                        audit->config->path, cli_show_shape(cli, tensor->shape, tensor->n_shape));
    if (sibling && strcmp(stored->dtype, sibling->dtype) != 0)
        return cli_fail(cli, "%s: %s is %s, but %s is %s; a layer's experts must be alike",
                        stored->file->path, name, stored->dtype, sibling->name, sibling->dtype);
    return true;
}

const cli_stored_tensor *cli_audit_claim(cli_audit *audit, const Topod__V1__TensorSpec *tensor,
                                         uint64_t layer) {
    uint64_t count = strstr(tensor->name, "{expert}") ? audit->config->experts : 1;
    const cli_stored_tensor *sibling = NULL;
    for (uint64_t expert = 0; expert < count; expert++) {
        char name[CLI_NAME_SIZE];
        cli_fill_name(tensor->name, layer, expert, name);
        const cli_stored_tensor *stored = cli_checkpoint_find(audit->checkpoint, name);
        if (!check_stored(audit, tensor, name, stored, sibling))
            return NULL;
        if (!topo_map_puts(&audit->claimed, stored->name, audit))
            cli_need(NULL);
        sibling = stored;
    }
    return sibling;
}

typedef enum {
    DRAFT_LAYER,
    TIED_HEAD,
    ROTARY_TABLE,
    UNKNOWN,
} leftover;

static bool in_draft_layer(const cli_config *config, const char *name) {
    static const char prefix[] = "model.layers.";
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    const char *digits = name + strlen(prefix);
    uint64_t layer;
    return topo_parse_u64(digits, strcspn(digits, "."), &layer) && layer >= config->layers &&
           layer < config->layers + config->draft_layers;
}

static leftover classify(const cli_config *config, const char *name) {
    if (in_draft_layer(config, name))
        return DRAFT_LAYER;
    if (strcmp(name, "lm_head.weight") == 0)
        return TIED_HEAD;
    if (strstr(name, "rotary_emb.inv_freq") || strstr(name, "rotary_emb.cos_cached") ||
        strstr(name, "rotary_emb.sin_cached"))
        return ROTARY_TABLE;
    return UNKNOWN;
}

typedef struct {
    const cli_stored_tensor *first;
    size_t count;
} tally;

static const char *show_tally(cli_context *cli, const tally *found) {
    if (found->count == 1)
        return found->first->name;
    return cli_sprintf(cli, "%s and %zu more", found->first->name, found->count - 1);
}

static void warn_of(const cli_audit *audit, const tally found[], cli_warnings *warnings) {
    cli_context *cli = audit->cli;
    uint64_t layers = audit->config->layers;
    if (found[DRAFT_LAYER].count)
        cli_warnings_add(cli, warnings,
                         "left out layer %" PRIu64 "%s (%s): the config has %" PRIu64
                         " layers, and what follows them is for multi-token prediction",
                         layers, audit->config->draft_layers > 1 ? " and later" : "",
                         show_tally(cli, &found[DRAFT_LAYER]), layers);
    if (found[TIED_HEAD].count)
        cli_warnings_add(cli, warnings,
                         "left out lm_head.weight: the config ties it to the embedding");
    if (found[ROTARY_TABLE].count)
        cli_warnings_add(cli, warnings, "left out %s: loaders compute the rotary tables",
                         show_tally(cli, &found[ROTARY_TABLE]));
}

bool cli_audit_rest(const cli_audit *audit, cli_warnings *warnings) {
    tally found[UNKNOWN + 1] = {0};
    for (size_t i = 0; i < audit->checkpoint->file_count; i++) {
        const cli_weights_file *file = audit->checkpoint->files[i];
        for (size_t j = 0; j < file->tensor_count; j++) {
            const cli_stored_tensor *stored = &file->tensors[j];
            if (topo_map_gets(&audit->claimed, stored->name))
                continue;
            tally *kind = &found[classify(audit->config, stored->name)];
            if (kind->count++ == 0)
                kind->first = stored;
        }
    }
    if (found[UNKNOWN].count)
        return cli_fail(audit->cli,
                        "%s: unknown tensor %s: the %s of %s has no such tensor, so how to cut it "
                        "is not known; correct the config, or list the tensors in a spec file",
                        found[UNKNOWN].first->file->path, show_tally(audit->cli, &found[UNKNOWN]),
                        audit->config->architecture->class_name, audit->config->path);
    warn_of(audit, found, warnings);
    return true;
}
