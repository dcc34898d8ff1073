#include "topology/pipeline_layout.h"

#include "topology/bounds.h"
#include "topology/numbers.h"

#define SUBJECT "model: pipeline_layout"

typedef struct {
    char text[TOPO_MAX_PIPELINE_LAYOUT + 1];
    size_t length; /* past the limit once something has not fitted */
} line;

static bool too_long(const line *l) {
    return l->length > TOPO_MAX_PIPELINE_LAYOUT;
}

static void append(line *l, const char *text, size_t length, uint64_t times) {
    if (too_long(l) || topo_capped_product(length, times) > TOPO_MAX_PIPELINE_LAYOUT - l->length) {
        l->length = SIZE_MAX;
        return;
    }
    for (; times; times--, l->length += length)
        memcpy(l->text + l->length, text, length);
    l->text[l->length] = '\0';
}

/* Reads "*N". Returns what follows it, or NULL if it is not there. */
static const char *read_times(const char *at, uint64_t *times) {
    if (at[0] != '*' || !topo_is_digit(at[1]))
        return NULL;
    for (*times = 0, at++; topo_is_digit(*at); at++)
        *times = topo_capped_sum(topo_capped_product(*times, 10), (uint64_t)(*at - '0'));
    return at;
}

static void drop_commas(const char *at, line *out) {
    for (; *at && !too_long(out); at++)
        append(out, at, 1, *at != ',');
}

static void unroll_groups(const char *at, line *out) {
    while (*at) {
        size_t inside = *at == '(' ? strcspn(at + 1, "()") : 0;
        uint64_t times;
        const char *end =
            inside && at[1 + inside] == ')' ? read_times(at + inside + 2, &times) : NULL;
        if (end)
            append(out, at + 1, inside, times);
        else
            append(out, at, 1, 1);
        at = end ? end : at + 1;
    }
}

static void unroll_symbols(const char *at, line *out) {
    while (*at) {
        uint64_t times = 1;
        const char *end = strchr("EtmL|", *at) ? read_times(at + 1, &times) : NULL;
        append(out, at, 1, times);
        at = end ? end : at + 1;
    }
}

/* In Megatron's order, which decides what "(t)*2*3" means. */
static bool unroll(const char *text, line *out) {
    static void (*const PASSES[])(const char *, line *) = {drop_commas, unroll_groups,
                                                           unroll_symbols};
    line between;
    for (size_t i = 0; i < TOPO_COUNT(PASSES); i++) {
        line *to = i % 2 ? &between : out;
        to->text[to->length = 0] = '\0';
        PASSES[i](text, to);
        if (too_long(to))
            return false;
        text = to->text;
    }
    return true;
}

/* What is wrong with the order of an unrolled layout, or NULL. */
static const char *misplaced(const char *text) {
    const char *first = text + strspn(text, "|"), *loss = strchr(text, 'L');
    const char *prediction = strchr(text, 'm');
    if (*first != 'E' || strchr(first + 1, 'E'))
        return "must start with E, the embedding, and have no other";
    if (!loss || loss[1 + strspn(loss + 1, "|")])
        return "must end with L, the loss, and have no other";
    if (prediction && strchr(prediction, 't'))
        return "must have every layer (t) before the prediction layers (m)";
    if (prediction && strchr(prediction + strspn(prediction, "m"), 'm'))
        return "must have all prediction layers (m) in one chunk";
    return NULL;
}

static bool check(const char *given, line *unrolled, topo_report *report) {
    if (!unroll(given, unrolled)) {
        topo_report_add(report, SUBJECT " unrolls past the limit of %u characters",
                        TOPO_MAX_PIPELINE_LAYOUT);
        return false;
    }
    const char *stray = unrolled->text + strspn(unrolled->text, "EtmL|");
    const char *fault = misplaced(unrolled->text);
    if (*stray)
        topo_report_add(report,
                        SUBJECT " \"%.*s\" cannot be read at \"%.*s\"; it takes E, t, m, L, | and "
                                "commas, repeated as in t*4 or (tt|)*3",
                        TOPO_QUOTED(given), (int)topo_utf8_trim(stray, strnlen(stray, 8)), stray);
    else if (fault)
        topo_report_add(report, SUBJECT " \"%.*s\" %s", TOPO_QUOTED(given), fault);
    return !*stray && !fault;
}

bool topo_pipeline_layout_parse(const char *text, topo_pipeline_layout *out, topo_arena *arena,
                                topo_report *report) {
    line unrolled;
    if (!check(text, &unrolled, report))
        return false;
    *out = (topo_pipeline_layout){.chunks = 1, .prediction_chunk = UINT32_MAX};
    for (const char *at = unrolled.text; *at; at++)
        out->chunks += *at == '|';
    uint32_t *starts =
        topo_report_allocated(report, TOPO_ARENA_NEW(arena, uint32_t, out->chunks + 1));
    if (!starts)
        return false;
    uint32_t chunk = 0, layers = 0;
    for (const char *at = unrolled.text; *at; at++) {
        chunk += *at == '|';
        layers += *at == 't';
        starts[chunk + 1] = layers;
        if (*at == 'm')
            out->prediction_chunk = chunk;
    }
    out->starts = starts;
    return true;
}
