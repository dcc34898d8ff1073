/* The lists by which a quantisation names modules: those that it ignores, or each scheme's targets.
 *
 *   lm_head, layers.0, self_attn.o_proj    a run of the parts of a name
 *   model.layers.*.self_attn               a glob, for the name or one of its parents
 *   re:.*mlp\.(gate|up)_proj               a regular expression, for the start of the name
 *   Linear                                 whatever no other entry names
 */
#pragma once

#include <jansson.h>

#include "base/map.h"
#include "client/cli/formats/reader.h"

/* The lists that have been indexed. All zeros is none. */
typedef struct {
    struct cli_module_list *last;
    uint64_t work; /* grows with each pattern that is tried */
} cli_module_lists;

void cli_module_lists_fini(cli_module_lists *lists);

/* Sets `*found` to what `collection` has for the first of `names` that it covers, or to NULL. A
 * list has `true` for its items. An object has its members, each for its `targets` or else its key.
 */
TOPO_MUST_USE bool cli_module_lists_find(const cli_reader *reader, cli_module_lists *lists,
                                         const json_t *collection, const char *const *names,
                                         size_t name_count, const json_t **found);
