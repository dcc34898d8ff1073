/* Holds a checkpoint against the tensors that its rules call for, in both directions. */
#include <fnmatch.h>
#include <stdio.h>

#include "base/text.h"
#include "client/cli/formats/huggingface/build.h"
#include "topology/tensor.h"

/* Exporters differ in whether a single number has the shape [] or [1]. */
static bool is_single(const uint64_t *shape, size_t dim_count) {
    return dim_count == 0 || (dim_count == 1 && shape[0] == 1);
}

static bool has_shape(const cli_stored_tensor *stored, const Topod__V1__TensorSpec *tensor) {
    return cli_stored_has_shape(stored, tensor->shape, tensor->n_shape) ||
           (!tensor->n_splits && is_single(stored->shape, stored->dim_count) &&
            is_single(tensor->shape, tensor->n_shape));
}

static void check_stored(cli_build *b, const Topod__V1__TensorSpec *tensor, const char *name,
                         const cli_stored_tensor *stored, const cli_stored_tensor *sibling) {
    const cli_checkpoint *checkpoint = b->checkpoint;
    topo_arena *arena = b->scope.arena;
    if (!stored)
        cli_build_refuse(b, "%s: lacks the tensor %s, which %s calls for",
                         checkpoint->file_count == 1 ? checkpoint->files[0]->path
                                                     : checkpoint->folder,
                         name, b->config->main.path);
    else if (!has_shape(stored, tensor))
        cli_build_refuse(b, "%s: %s has the shape %s, but %s makes it %s", stored->file->path, name,
                         cli_arena_shape(arena, stored->shape, stored->dim_count),
                         b->config->main.path,
                         cli_arena_shape(arena, tensor->shape, tensor->n_shape));
    else if (sibling && (strcmp(stored->dtype, sibling->dtype) != 0 ||
                         stored->dim_count != sibling->dim_count))
        cli_build_refuse(b, "%s: %s is %s %s, unlike %s; a layer's experts must be alike",
                         stored->file->path, name, stored->dtype,
                         cli_arena_shape(arena, stored->shape, stored->dim_count), sibling->name);
}

const cli_stored_tensor *cli_audit_claim(cli_build *b, const Topod__V1__TensorSpec *tensor,
                                         const char *name) {
    const char *mark = strstr(name, TOPO_EXPERT_MARK);
    const cli_stored_tensor *sibling = NULL;
    for (uint32_t expert = 0; expert < (mark ? b->model->experts : 1); expert++) {
        char own[TOPO_MAX_NAME + 1];
        if (mark)
            snprintf(own, sizeof own, "%.*s%u%s", (int)(mark - name), name, expert,
                     mark + strlen(TOPO_EXPERT_MARK));
        const cli_stored_tensor *stored = cli_checkpoint_find(b->checkpoint, mark ? own : name);
        check_stored(b, tensor, mark ? own : name, stored, sibling);
        if (!stored || b->scope.failed)
            return NULL;
        cli_build_note(&b->claimed, stored->name, strlen(stored->name), stored);
        sibling = stored;
    }
    return sibling;
}

/* A `skip`, or with no rule the tensors that none covers. */
typedef struct {
    const cli_rule *rule;
    const char *pattern;
    const char *reason;
    const cli_stored_tensor *first;
    size_t count;
} tally;

/* A pattern's {layer} matches any number, which `layer` then is. */
static bool covers(cli_build *b, tally *skip, const char *name) {
    const char *pattern = skip->pattern, *mark = strstr(pattern, TOPO_LAYER_MARK);
    uint64_t layer = 0;
    if (mark) {
        size_t start = (size_t)(mark - pattern);
        size_t digits = strncmp(name, pattern, start) == 0 ? strspn(name + start, "0123456789") : 0;
        if (!digits || !topo_parse_u64(name + start, digits, &layer))
            return false;
        name += start + digits;
        pattern = mark + strlen(TOPO_LAYER_MARK);
    }
    if (fnmatch(pattern, name, 0) != 0)
        return false;
    if (mark)
        cli_scope_bind(&b->scope, "layer", cli_number_value((double)layer));
    bool applies = cli_rule_applies(&b->scope, skip->rule);
    if (applies && !skip->reason)
        skip->reason = cli_build_reason(b);
    cli_scope_unbind(&b->scope, 0);
    return applies;
}

static void list_skips(cli_build *b, const cli_rule *rules, tally **skips, size_t *count) {
    for (const cli_rule *rule = rules; rule; rule = rule->next) {
        b->scope.statement = rule->statement;
        if (rule->statement->verb == CLI_VERB_SKIP)
            *CLI_BUILD_ADD(b, *skips, *count) =
                (tally){rule, cli_scope_fill(&b->scope, rule->statement->word, false)};
    }
}

static void report(cli_build *b, const tally *found) {
    const char *names = found->first->name;
    if (found->count > 1)
        names = cli_arena_printf(b->scope.arena, "%s and %zu more", names, found->count - 1);
    if (found->rule)
        cli_arena_warn(b->scope.arena, b->warnings, "left out %s: %s", names, found->reason);
    else
        cli_build_refuse(b,
                         "%s: unknown tensor %s: the rules for %s have no such tensor, so how to "
                         "cut it is not known; correct %s, or give --rules (see docs/rules.md)",
                         found->first->file->path, names, b->model->architecture,
                         b->config->main.path);
}

void cli_audit_rest(cli_build *b) {
    tally *tallies = NULL;
    size_t count = 0;
    list_skips(b, b->family, &tallies, &count);
    list_skips(b, b->method, &tallies, &count);
    *CLI_BUILD_ADD(b, tallies, count) = (tally){0};
    for (size_t i = 0; i < b->checkpoint->file_count; i++) {
        const cli_weights_file *file = b->checkpoint->files[i];
        for (size_t j = 0; j < file->tensor_count && !b->scope.failed; j++) {
            const cli_stored_tensor *stored = &file->tensors[j];
            if (topo_map_gets(&b->claimed, stored->name))
                continue;
            tally *kind = tallies;
            while (kind->rule && !covers(b, kind, stored->name))
                kind++;
            if (kind->count++ == 0)
                kind->first = stored;
        }
    }
    for (size_t i = 0; i < count && !b->scope.failed; i++)
        if (tallies[i].first)
            report(b, &tallies[i]);
}
