/* A placeholder is next to no digit, so it makes up a whole number of a name. That parts a name
 * into a skeleton, and the slots where a number that a placeholder could give stands:
 *
 *   layers.{layer}.experts.7.w      skeleton  layers.#.experts.#.w      slots  LAYER, 7
 *
 * Only names with one skeleton can be equal. Which slots hold the placeholders is a name's pattern,
 * and a skeleton has few patterns. So a name is found by trying each pattern on it. Tensors with
 * the very same template, which differ in their `layers`, are a family.
 */
#include "topology/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "topology/index.h"
#include "topology/numbers.h"

enum {
    LAYER,
    EXPERT,
    MARKS
};

/* A slot holds a number below this, or this plus the placeholder. */
#define MARKED 65536u
_Static_assert(TOPO_MAX_LAYERS <= MARKED && TOPO_MAX_EXPERTS <= MARKED, "slots are too small");

#define NO_SLOT UINT16_MAX

typedef struct {
    uint16_t slots[MARKS];
} pattern;

typedef struct {
    const char *text; /* with a NUL for each slot */
    uint16_t size;
    uint16_t pattern_count;
    pattern patterns[TOPO_MAX_NAME_PATTERNS];
} skeleton;

typedef struct {
    uint32_t layer;
    const topo_tensor *tensor;
} owner;

typedef struct {
    const topo_tensor *first;
    const skeleton *skeleton;
    const uint32_t *slots;
    owner *owners; /* by layer; NULL for a family of one */
    uint32_t layer_count;
} name_family;

struct topo_names {
    uint64_t seed;
    topo_index skeleton_index;
    topo_index family_index;
    skeleton **skeletons;
    name_family *families;
    uint32_t skeleton_count;
    uint32_t family_count;
};

/* A name, taken apart. */
typedef struct {
    char text[TOPO_MAX_NAME];
    uint32_t slots[TOPO_MAX_NAME / 2];
    uint16_t size;
    uint16_t slot_count;
    pattern pattern;
    uint64_t text_hash;
    uint64_t hash; /* adds one term for each slot to text_hash, so that a slot is cheap to change */
    skeleton *skeleton; /* NULL if the model has none like it */
} key;

static uint64_t slot_hash(const key *k, uint32_t slot, uint32_t value) {
    uint64_t hash = (k->text_hash ^ ((uint64_t)slot << 32 | value)) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93;
    return hash ^ hash >> 32;
}

/* Returns the value that the slot had. */
static uint32_t set_slot(key *k, uint32_t slot, uint32_t value) {
    uint32_t before = k->slots[slot];
    k->hash += slot_hash(k, slot, value) - slot_hash(k, slot, before);
    k->slots[slot] = value;
    return before;
}

static void add_slot(key *k, uint32_t value) {
    if (value >= MARKED)
        k->pattern.slots[value - MARKED] = k->slot_count;
    k->slots[k->slot_count++] = value;
    k->text[k->size++] = '\0';
}

/* Takes the next piece of a name, and returns its length. */
static size_t take_piece(key *k, const char *at, const topo_tensor *tensor) {
    if (tensor && (at == tensor->layer_mark || at == tensor->expert_mark)) {
        add_slot(k, MARKED + (at == tensor->layer_mark ? LAYER : EXPERT));
        return strlen(at == tensor->layer_mark ? TOPO_LAYER_MARK : TOPO_EXPERT_MARK);
    }
    size_t length = 1;
    if (topo_is_digit(*at)) {
        uint64_t number;
        length = strspn(at, "0123456789");
        if (topo_parse_u64(at, length, &number) && number < MARKED &&
            length == topo_decimal_length(number, 1)) {
            add_slot(k, (uint32_t)number);
            return length;
        }
    }
    for (size_t i = 0; i < length; i++)
        k->text[k->size++] = at[i];
    return length;
}

/* `name` is within the limit. It is that of `tensor`, or has no placeholders if that is NULL. */
static void parse(const topo_names *names, const char *name, const topo_tensor *tensor, key *k) {
    k->size = k->slot_count = 0;
    k->pattern = (pattern){{NO_SLOT, NO_SLOT}};
    while (*name)
        name += take_piece(k, name, tensor);
    k->hash = k->text_hash = topo_hash(names->seed, k->text, k->size);
    for (uint32_t slot = 0; slot < k->slot_count; slot++)
        k->hash += slot_hash(k, slot, k->slots[slot]);

    topo_probe probe = topo_index_probe(&names->skeleton_index, k->text_hash);
    for (uint32_t at; topo_index_next(&names->skeleton_index, &probe, &at);) {
        k->skeleton = names->skeletons[at];
        if (k->skeleton->size == k->size && memcmp(k->skeleton->text, k->text, k->size) == 0)
            return;
    }
    k->skeleton = NULL;
}

static name_family *find_family(const topo_names *names, const key *k) {
    topo_probe probe = topo_index_probe(&names->family_index, k->hash);
    for (uint32_t at; topo_index_next(&names->family_index, &probe, &at);) {
        name_family *family = &names->families[at];
        if (family->skeleton == k->skeleton &&
            memcmp(family->slots, k->slots, k->slot_count * sizeof *k->slots) == 0)
            return family;
    }
    return NULL;
}

/* The family that the key would name with the placeholders of `p`. `values` gets what the key has
 * in their slots, or 0. */
static const name_family *try_pattern(const topo_names *names, key *k, pattern p,
                                      uint32_t values[MARKS]) {
    for (uint32_t mark = 0; mark < MARKS; mark++)
        values[mark] = p.slots[mark] == NO_SLOT ? 0 : set_slot(k, p.slots[mark], MARKED + mark);
    const name_family *family = find_family(names, k);
    for (uint32_t mark = 0; mark < MARKS; mark++)
        if (p.slots[mark] != NO_SLOT)
            set_slot(k, p.slots[mark], values[mark]);
    return family;
}

/* The one that has `layer` (0 without that placeholder), or NULL. */
static const topo_tensor *family_tensor(const name_family *family, uint32_t layer) {
    if (!family)
        return NULL;
    if (!family->owners)
        return topo_tensor_has_layer(family->first, layer) ? family->first : NULL;
    size_t at = topo_count_below(family->owners, family->layer_count, sizeof(owner), layer);
    bool found = at < family->layer_count && family->owners[at].layer == layer;
    return found ? family->owners[at].tensor : NULL;
}

bool topo_names_find(const topo_names *names, const char *name, topo_instance *out) {
    key k;
    if (strlen(name) > TOPO_MAX_NAME)
        return false;
    parse(names, name, NULL, &k);
    for (size_t i = 0; k.skeleton && i < k.skeleton->pattern_count; i++) {
        uint32_t values[MARKS];
        const name_family *family = try_pattern(names, &k, k.skeleton->patterns[i], values);
        *out = (topo_instance){family_tensor(family, values[LAYER]), values[LAYER], values[EXPERT]};
        if (out->tensor && out->expert < out->tensor->expert_count)
            return true;
    }
    return false;
}

static bool same_pattern(pattern a, pattern b) {
    return a.slots[LAYER] == b.slots[LAYER] && a.slots[EXPERT] == b.slots[EXPERT];
}

/* Building the index. */

typedef struct {
    topo_names *names;
    topo_arena *arena;
    topo_report *report;
} builder;

static void *copy(const builder *b, const void *bytes, size_t size) {
    return topo_report_allocated(b->report, topo_arena_copy(b->arena, bytes, size));
}

static void refuse_shared(topo_report *report, topo_instance instance, const topo_tensor *other) {
    char name[TOPO_MAX_NAME + 1];
    topo_instance_name(instance, name);
    if (strcmp(name, other->spec->name) == 0 && strcmp(name, instance.tensor->spec->name) == 0)
        topo_report_about(report, name, "two tensors have this name");
    else
        topo_report_about(report, name, "two tensors have this name, from %s and from %s",
                          instance.tensor->spec->name, other->spec->name);
}

static bool add_skeleton(const builder *b, key *k) {
    skeleton fresh = {.text = copy(b, k->text, k->size), .size = k->size};
    k->skeleton = fresh.text ? copy(b, &fresh, sizeof fresh) : NULL;
    if (!k->skeleton)
        return false;
    topo_index_add(&b->names->skeleton_index, k->text_hash, b->names->skeleton_count);
    b->names->skeletons[b->names->skeleton_count++] = k->skeleton;
    return true;
}

static bool add_pattern(skeleton *into, pattern p) {
    for (size_t i = 0; i < into->pattern_count; i++)
        if (same_pattern(into->patterns[i], p))
            return true;
    if (into->pattern_count == TOPO_MAX_NAME_PATTERNS)
        return false;
    into->patterns[into->pattern_count++] = p;
    return true;
}

/* Returns the tensor's family, which counts its layers, or NULL. */
static name_family *add_tensor(const builder *b, const topo_tensor *tensor) {
    topo_names *names = b->names;
    key k;
    parse(names, tensor->spec->name, tensor, &k);
    if (!k.skeleton && !add_skeleton(b, &k))
        return NULL;
    if (!add_pattern(k.skeleton, k.pattern)) {
        topo_report_about(b->report, tensor->spec->name,
                          "names that differ from it only in their numbers have their placeholders "
                          "in more places than the limit of %d",
                          TOPO_MAX_NAME_PATTERNS);
        return NULL;
    }
    name_family *family = find_family(names, &k);
    if (!family) {
        const uint32_t *slots = copy(b, k.slots, k.slot_count * sizeof *slots);
        if (!slots)
            return NULL;
        family = &names->families[names->family_count];
        *family = (name_family){tensor, k.skeleton, slots};
        topo_index_add(&names->family_index, k.hash, names->family_count++);
    } else if (!tensor->layers || !family->first->layers) {
        const topo_tensor *listed = tensor->layers ? tensor : family->first;
        refuse_shared(b->report, (topo_instance){listed, topo_tensor_layer(listed, 0)}, tensor);
        return NULL;
    }
    family->layer_count += tensor->layer_count;
    return family;
}

static void add_owner(const builder *b, name_family *family, const topo_tensor *tensor) {
    if (!family->owners) {
        family->owners =
            topo_report_allocated(b->report, TOPO_ARENA_NEW(b->arena, owner, family->layer_count));
        if (!family->owners)
            return;
        family->layer_count = 0;
    }
    for (uint32_t i = 0; i < tensor->layer_count; i++)
        family->owners[family->layer_count++] = (owner){tensor->layers[i], tensor};
}

static void sort_owners(name_family *family, topo_report *report) {
    owner *owners = family->owners;
    qsort(owners, family->layer_count, sizeof *owners, topo_compare_u32);
    for (uint32_t i = 1; i < family->layer_count; i++) {
        if (owners[i].layer == owners[i - 1].layer) {
            refuse_shared(report, (topo_instance){owners[i].tensor, owners[i].layer},
                          owners[i - 1].tensor);
            return;
        }
    }
}

static void add_tensors(const builder *b, const topo_model *model) {
    name_family **families =
        topo_report_allocated(b->report, calloc(model->tensor_count + 1, sizeof *families));
    for (uint32_t i = 0; families && i < model->tensor_count; i++)
        families[i] = model->tensors[i].well_named ? add_tensor(b, &model->tensors[i]) : NULL;
    for (uint32_t i = 0; families && i < model->tensor_count && !b->report->out_of_memory; i++) {
        name_family *family = families[i];
        if (family && (family->owners || family->layer_count > model->tensors[i].layer_count))
            add_owner(b, family, &model->tensors[i]);
    }
    free((void *)families);
    for (uint32_t i = 0; i < b->names->family_count; i++)
        if (b->names->families[i].owners)
            sort_owners(&b->names->families[i], b->report);
}

/* Comparing a family with those of another pattern. */

static uint32_t value_count(const name_family *family, uint32_t mark) {
    return mark == LAYER ? family->layer_count : family->first->expert_count;
}

static uint32_t value_at(const name_family *family, uint32_t mark, uint32_t at) {
    if (mark == EXPERT)
        return at;
    return family->owners ? family->owners[at].layer : topo_tensor_layer(family->first, at);
}

static bool has_value(const name_family *family, uint32_t mark, uint32_t value) {
    if (mark == EXPERT)
        return value < family->first->expert_count;
    return family_tensor(family, value);
}

/* Whether placeholder `mark` of `other` can stand for `*value`, which is a number or a placeholder
 * of `family`. If so, leaves a number that both can give. */
static bool meet(const name_family *family, const name_family *other, uint32_t mark,
                 uint32_t *value) {
    if (*value < MARKED)
        return has_value(other, mark, *value);
    uint32_t own = *value - MARKED;
    for (uint32_t at = 0; at < value_count(family, own); at++) {
        *value = value_at(family, own, at);
        if (has_value(other, mark, *value))
            return true;
    }
    return false;
}

/* Whether `a` has placeholder `mark` where `b` has a number. */
static bool only_in(pattern a, pattern b, uint32_t mark) {
    uint16_t slot = a.slots[mark];
    return slot != NO_SLOT && slot != b.slots[LAYER] && slot != b.slots[EXPERT];
}

/* Reports a family of pattern `p` that shares a name with `family`, whose key this is. Only the
 * placeholders from `mark` on that `p` lacks are expanded; real models have none. */
static bool collides(const builder *b, const name_family *family, key *k, pattern p,
                     uint32_t mark) {
    while (mark < MARKS && !only_in(k->pattern, p, mark))
        mark++;
    if (mark < MARKS) {
        bool found = false;
        for (uint32_t at = 0; !found && at < value_count(family, mark); at++) {
            set_slot(k, k->pattern.slots[mark], value_at(family, mark, at));
            found = collides(b, family, k, p, mark + 1);
        }
        set_slot(k, k->pattern.slots[mark], MARKED + mark);
        return found;
    }
    uint32_t values[MARKS];
    const name_family *other = try_pattern(b->names, k, p, values);
    if (!other || !meet(family, other, LAYER, &values[LAYER]) ||
        !meet(family, other, EXPERT, &values[EXPERT]))
        return false;
    topo_instance shared = {family_tensor(other, values[LAYER]), values[LAYER], values[EXPERT]};
    refuse_shared(b->report, shared, family->first);
    return true;
}

/* Two patterns are compared once, from the side that has less to expand. */
static bool compares(pattern a, pattern b) {
    int order =
        only_in(a, b, LAYER) + only_in(a, b, EXPERT) - only_in(b, a, LAYER) - only_in(b, a, EXPERT);
    return (order ? order : memcmp(&a, &b, sizeof a)) < 0;
}

static void check_family(const builder *b, const name_family *family) {
    const skeleton *shape = family->skeleton;
    if (shape->pattern_count == 1)
        return;
    key k;
    parse(b->names, family->first->spec->name, family->first, &k);
    for (const pattern *p = shape->patterns; p < shape->patterns + shape->pattern_count; p++)
        if (compares(k.pattern, *p) && collides(b, family, &k, *p, 0))
            return;
}

topo_names *topo_names_new(const topo_model *model, topo_arena *arena, topo_report *report) {
    if (model->instance_count > TOPO_MAX_TENSORS || model->layers.count > TOPO_MAX_LAYERS ||
        model->experts.count > TOPO_MAX_EXPERTS || topo_report_settled(report))
        return NULL;
    topo_names *names = topo_report_allocated(report, TOPO_ARENA_NEW(arena, topo_names, 1));
    if (!names)
        return NULL;
    names->seed = topo_index_seed(names);
    names->skeletons = TOPO_ARENA_NEW(arena, skeleton *, model->tensor_count);
    names->families = TOPO_ARENA_NEW(arena, name_family, model->tensor_count);
    if (!names->skeletons || !names->families ||
        !topo_index_init(&names->skeleton_index, model->tensor_count, arena) ||
        !topo_index_init(&names->family_index, model->tensor_count, arena))
        return topo_report_allocated(report, NULL);
    builder b = {names, arena, report};
    add_tensors(&b, model);
    for (uint32_t i = 0; i < names->family_count && !report->out_of_memory; i++)
        check_family(&b, &names->families[i]);
    return report->out_of_memory ? NULL : names;
}
