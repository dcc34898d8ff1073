#include "topology/splits.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "topology/lengths.h"
#include "topology/numbers.h"

#define MAX_ELEMENTS ((uint64_t)INT64_MAX)

typedef struct {
    const topo_tensor_context *context;
    topo_tensor *tensor;
    const Topod__V1__TensorSpec *spec;
    topo_cut *cuts;  /* one for each split; 0 parts where that was refused */
    topo_span taken; /* the axes of the splits so far, and those that decide who holds it */
    uint64_t *padded;
} compiler;

#define REFUSE(c, ...)                                                                             \
    (topo_report_about((c)->context->report, (c)->context->subject, __VA_ARGS__), false)

static void *allocate(const compiler *c, size_t count, size_t size) {
    return topo_report_allocated(c->context->report,
                                 topo_arena_calloc(c->context->arena, count, size));
}

/* What makes the parts of a split, for messages: "tp=8", "dp,tp=16" or "parts=4". */
typedef struct {
    char text[160];
} label;

static label label_of(const Topod__V1__Split *split, uint32_t parts) {
    label out = {"parts"};
    size_t used = split->n_axes ? 0 : strlen(out.text);
    for (size_t i = 0; i < split->n_axes && used < 100; i++)
        used += (size_t)snprintf(out.text + used, 40, "%s%.32s", i ? "," : "", split->axes[i]);
    snprintf(out.text + used, sizeof out.text - used, "=%u", parts);
    return out;
}

/* Each split alone. */

static bool refuse_overlap(const compiler *c, size_t at, const topo_span *span) {
    const topo_span *kinds = c->context->layout->kinds;
    const char *other = "an earlier split";
    if (topo_tensor_staged(c->tensor) && !topo_span_fits(span, &kinds[TOPO_KIND_PIPELINE]))
        other = "pp, which decides who holds the tensor";
    else if (c->tensor->expert_mark && !topo_span_fits(span, &kinds[TOPO_KIND_EXPERT]))
        other = "ep, which decides who holds an expert; split experts over etp";
    return REFUSE(c, "splits[%zu] is over %s, which overlaps or forms no grid with %s", at,
                  label_of(c->spec->splits[at], span->size).text, other);
}

static bool resolve_axes(compiler *c, size_t at, topo_cut *cut) {
    const Topod__V1__Split *split = c->spec->splits[at];
    const topo_layout *layout = c->context->layout;
    topo_span span;
    topo_error error;
    if (split->parts)
        return REFUSE(c, "splits[%zu] has `parts`, which needs a device_group; give `axes`", at);
    if (!split->n_axes)
        return REFUSE(c, "splits[%zu] has no `axes`", at);
    bool read = topo_report_listens(c->context->report);
    if (!topo_layout_combine(layout, split->axes, split->n_axes, &span, read ? &error : NULL))
        return REFUSE(c, "splits[%zu]: %s", at, read ? error.message : "");
    if (split->whole_if_sequence_parallel && topo_layout_is_sequence_parallel(layout))
        span = TOPO_SPAN_EMPTY;
    if (!topo_span_fits(&c->taken, &span))
        return refuse_overlap(c, at, &span);
    topo_layout_join(layout, &c->taken, &span);
    cut->parts = span.size;
    cut->span = topo_layout_find(layout, split->axes[0]);
    if (cut->span->size == span.size)
        return true;
    topo_span *copy = allocate(c, 1, sizeof span);
    cut->span = copy ? memcpy(copy, &span, sizeof span) : NULL;
    return copy;
}

static bool resolve_parts(const compiler *c, size_t at, topo_cut *cut) {
    const Topod__V1__Split *split = c->spec->splits[at];
    if (split->n_axes || !split->parts)
        return REFUSE(c, "splits[%zu] needs `parts` and no `axes`, as there is a device_group", at);
    cut->parts = split->parts;
    return true;
}

static bool resolve(compiler *c, size_t at, topo_cut *cut) {
    const Topod__V1__Split *split = c->spec->splits[at];
    int64_t dims = (int64_t)c->spec->n_shape;
    bool good = c->spec->n_device_group ? resolve_parts(c, at, cut) : resolve_axes(c, at, cut);
    if (split->dim < -dims || split->dim >= dims)
        good = REFUSE(c, "splits[%zu] cuts dim %d, but the shape has %zu dimension%s", at,
                      split->dim, c->spec->n_shape, dims == 1 ? "" : "s");
    if ((unsigned)split->rule > TOPOD__V1__SPLIT_RULE__SPLIT_RULE_EVEN)
        good = REFUSE(c, "splits[%zu] has the unknown rule %d", at, (int)split->rule);
    if ((split->n_section_granules || split->groups > 1) && !split->n_sections)
        good = REFUSE(c, "splits[%zu] has groups or section_granules, but no sections", at);
    else if (split->n_section_granules && split->n_section_granules != split->n_sections)
        good = REFUSE(c, "splits[%zu] has %zu section_granules for %zu sections", at,
                      split->n_section_granules, split->n_sections);
    if (split->groups > 1 && c->spec->n_device_group)
        good = REFUSE(c, "splits[%zu] has groups, which cannot go with a device_group", at);
    cut->dim = (uint32_t)(split->dim < 0 ? split->dim + dims : split->dim);
    cut->granule = split->granule ? split->granule : 1;
    cut->balanced = split->rule == TOPOD__V1__SPLIT_RULE__SPLIT_RULE_BALANCED;
    cut->even = split->rule == TOPOD__V1__SPLIT_RULE__SPLIT_RULE_EVEN;
    cut->replicate_short = split->replicate_short;
    return good;
}

/* The splits of one dimension, in turn. */

/* What to call a granule. Those of quantised weights and their scales are blocks even there. */
static const char *unit_of(const Topod__V1__TensorSpec *spec) {
    bool attention = strstr(spec->name, "attn") || strstr(spec->name, "attention");
    bool quantised = strncmp(spec->dtype, "F8", 2) == 0 || strstr(spec->name, "scale");
    return attention && !quantised ? "head" : "block";
}

/* `what` is "dim 0" or the like, and `cut` does not allow its length. */
static bool refuse_length(const compiler *c, size_t at, const topo_cut *cut, const char *what,
                          uint64_t length) {
    label parts = label_of(c->spec->splits[at], cut->group_length ? cut->span->size : cut->parts);
    uint64_t units = length / cut->granule;
    if (length % cut->granule)
        return REFUSE(c, "%s has length %" PRIu64 ", which is no multiple of the granule %" PRIu64,
                      what, length, cut->granule);
    const char *unit = unit_of(c->spec);
    char amount[80], slice[80] = "";
    if (cut->granule == 1)
        snprintf(amount, sizeof amount, "length %" PRIu64, length);
    else
        snprintf(amount, sizeof amount, "%" PRIu64 " %ss of %" PRIu64, units, unit, cut->granule);
    if (cut->replicate_short && units < cut->parts)
        return REFUSE(c, "%s has %s, which cannot be replicated evenly over %s", what, amount,
                      parts.text);
    if (length % cut->parts == 0)
        snprintf(slice, sizeof slice, ": a slice of %" PRIu64 " cuts a %s", length / cut->parts,
                 unit);
    return REFUSE(c, "%s has %s, which %s does not divide%s", what, amount, parts.text, slice);
}

static bool check_length(const compiler *c, size_t at, const char *note, uint64_t length) {
    if (topo_cut_allows(&c->cuts[at], length))
        return true;
    char what[80];
    snprintf(what, sizeof what, "dim %u%s", c->cuts[at].dim, note);
    return refuse_length(c, at, &c->cuts[at], what, length);
}

/* Deals the groups out. Sections are cut only by parts that share a group. */
static bool apply_groups(const compiler *c, size_t at, uint64_t group_length) {
    const Topod__V1__Split *split = c->spec->splits[at];
    topo_cut *cut = &c->cuts[at];
    if (split->groups % cut->parts == 0) {
        *cut = (topo_cut){cut->dim, cut->parts, TOPO_MAX(group_length, 1), .span = cut->span};
        return true;
    }
    if (cut->parts % split->groups)
        return REFUSE(c, "dim %u has %u groups, and neither that nor %s divides the other",
                      cut->dim, split->groups, label_of(split, cut->parts).text);
    cut->parts /= split->groups;
    cut->group_length = TOPO_MAX(group_length, 1);
    return true;
}

static bool keep_sections(const compiler *c, size_t at) {
    const Topod__V1__Split *split = c->spec->splits[at];
    topo_cut *cut = &c->cuts[at];
    uint64_t *sections = allocate(c, 2 * split->n_sections, sizeof *sections);
    if (!sections)
        return false;
    uint64_t *granules = sections + split->n_sections;
    for (size_t i = 0; i < split->n_sections; i++) {
        topo_cut one = *cut;
        if (split->n_section_granules)
            one.granule = TOPO_MAX(split->section_granules[i], 1);
        if (!topo_cut_allows(&one, split->sections[i])) {
            char what[80];
            snprintf(what, sizeof what, "sections[%zu] of dim %u", i, cut->dim);
            return refuse_length(c, at, &one, what, split->sections[i]);
        }
        granules[cut->section_count] = one.granule;
        sections[cut->section_count] = split->sections[i];
        cut->section_count += split->sections[i] > 0;
    }
    cut->sections = cut->section_count ? sections : NULL;
    cut->granules = cut->section_count ? granules : NULL;
    return true;
}

static bool apply_sections(const compiler *c, size_t at) {
    const Topod__V1__Split *split = c->spec->splits[at];
    const topo_cut *cut = &c->cuts[at];
    uint64_t sum = 0;
    for (size_t i = 0; i < split->n_sections; i++)
        sum = topo_capped_sum(sum, split->sections[i]);
    bool good = split->groups > 1
                    ? apply_groups(c, at, sum) && (!cut->group_length || keep_sections(c, at))
                    : keep_sections(c, at);
    sum = topo_capped_product(sum, TOPO_MAX(split->groups, 1));
    if (sum != c->spec->shape[cut->dim])
        return REFUSE(c, "the sections of dim %u add up to %" PRIu64 ", but its length is %" PRIu64,
                      cut->dim, sum, c->spec->shape[cut->dim]);
    return good;
}

static uint64_t round_up(uint64_t length, uint64_t multiple) {
    uint64_t over = multiple ? length % multiple : 0;
    return over ? topo_capped_sum(length, multiple - over) : length;
}

static bool apply_first(const compiler *c, size_t at) {
    const Topod__V1__Split *split = c->spec->splits[at];
    const topo_cut *cut = &c->cuts[at];
    if (split->n_sections && (split->pad_to || split->pad_parts_to))
        return REFUSE(c, "splits[%zu] has both padding and sections; it may have one", at);
    if (split->n_sections)
        return apply_sections(c, at);
    uint64_t length = round_up(round_up(c->spec->shape[cut->dim], split->pad_to),
                               topo_capped_product(split->pad_parts_to, cut->parts));
    c->padded[cut->dim] = length;
    /* Too many elements are reported once, for the whole shape. */
    if (length > MAX_ELEMENTS ||
        !check_length(c, at, length > c->spec->shape[cut->dim] ? ", padded," : "", length))
        return false;
    uint64_t first = topo_cut_part(cut, length, 0).length;
    if (split->pad_parts_to &&
        (first % split->pad_parts_to || topo_cut_part(cut, length, cut->parts - 1).length != first))
        return REFUSE(c,
                      "dim %u: parts padded to a multiple of %" PRIu64 " would cut a block of "
                      "%" PRIu64 "; make pad_parts_to a multiple of the granule",
                      cut->dim, split->pad_parts_to, cut->granule);
    return true;
}

static bool check_later(const compiler *c, size_t at, const topo_lengths *lengths) {
    const Topod__V1__Split *split = c->spec->splits[at];
    const topo_cut *cut = &c->cuts[at];
    if (split->pad_to || split->pad_parts_to || split->n_sections)
        return REFUSE(c,
                      "splits[%zu] has padding or sections, which only the first split of dim "
                      "%u may have",
                      at, cut->dim);
    if (cut->granule == 1 && (cut->parts == 1 || (!cut->even && !cut->replicate_short)))
        return true;
    if (lengths->too_many)
        return REFUSE(c,
                      "the splits before splits[%zu] leave dim %u with more different lengths "
                      "than the limit of %u",
                      at, cut->dim, TOPO_MAX_LENGTHS);
    if (cut->parts == 1 && lengths->divisor % cut->granule == 0)
        return true;
    for (uint32_t i = 0; i < lengths->count; i++)
        if (!check_length(c, at, ", after the earlier splits,", lengths->values[i]))
            return false;
    return true;
}

/* Checks the splits of `dim` up to the first that fails, as the rest depend on it. Appends those
 * that cut anything to `kept`, and returns the most runs that a shard can have there. */
static uint32_t compile_dimension(const compiler *c, uint32_t dim, topo_cut *kept) {
    topo_lengths lengths;
    const topo_cut *pending = NULL; /* the last cut, if `lengths` has yet to follow it */
    uint32_t runs = 1;
    uint64_t parts = 1;
    bool first = true, alone = false;
    for (size_t at = 0; at < c->spec->n_splits; at++) {
        const topo_cut *cut = &c->cuts[at];
        if (cut->dim != dim)
            continue;
        if (!first && alone) {
            (void)REFUSE(c,
                         "splits[%zu] follows one with groups or section_granules, which must "
                         "be the only split of dim %u",
                         at, dim);
            break;
        }
        alone = c->spec->splits[at]->groups > 1 || c->spec->splits[at]->n_section_granules;
        if (pending)
            topo_lengths_cut(&lengths, pending, c->context->report);
        pending = NULL;
        parts = topo_capped_product(parts, cut->parts);
        if (!parts || !(first ? apply_first(c, at) : check_later(c, at, &lengths)))
            break;
        if (first)
            topo_lengths_init(&lengths, c->padded[dim]);
        first = false;
        /* More parts than any job has ranks are refused elsewhere, and costly to follow. */
        if (parts > TOPO_MAX_RANKS)
            break;
        if (cut->parts > 1) {
            runs = TOPO_MAX(runs, cut->section_count);
            kept[c->tensor->cut_count++] = *cut;
            pending = cut;
        }
    }
    return runs;
}

static void compile_dimensions(const compiler *c, topo_cut *kept) {
    uint64_t elements = 1, boxes = 1;
    for (uint32_t dim = 0; dim < c->spec->n_shape; dim++) {
        c->padded[dim] = c->spec->shape[dim];
        uint32_t runs = c->padded[dim] > MAX_ELEMENTS ? 1 : compile_dimension(c, dim, kept);
        c->tensor->max_runs += runs;
        boxes = topo_capped_product(boxes, runs);
        elements = topo_capped_product(elements, TOPO_MAX(c->padded[dim], 1));
    }
    const topo_tensor_context *context = c->context;
    if (elements > MAX_ELEMENTS)
        topo_report_about(context->report, context->subject,
                          "its shape, padding included, is past the limit of 2^63 - 1 elements");
    if (boxes > TOPO_MAX_BOXES)
        topo_report_about(context->report, context->subject,
                          "its sections make %" PRIu64 " boxes in a shard, past the limit of %u",
                          boxes, TOPO_MAX_BOXES);
}

uint64_t topo_splits_compile(topo_tensor *tensor, const topo_tensor_context *context) {
    compiler c = {context, tensor, tensor->spec};
    size_t count = c.spec->n_splits;
    if (!topo_tensor_pinned(tensor, context->layout, &c.taken))
        topo_report_about(context->report, context->subject,
                          "both pp and ep decide who holds it, but they overlap");
    /* The cuts of the splits lie behind those that are kept. */
    topo_cut *kept = allocate(&c, 2 * count, sizeof *kept);
    tensor->padded = c.padded = allocate(&c, c.spec->n_shape, sizeof *c.padded);
    if (!kept || !c.padded)
        return 0;
    tensor->cuts = kept;
    c.cuts = kept + count;

    for (size_t at = 0; at < count; at++)
        if (!resolve(&c, at, &c.cuts[at]))
            c.cuts[at].parts = 0;
    uint64_t shards = 1;
    for (size_t at = count; at-- > 0;) {
        c.cuts[at].weight = (uint32_t)shards;
        shards = topo_capped_product(shards, c.cuts[at].parts);
    }
    compile_dimensions(&c, kept);
    return shards;
}
