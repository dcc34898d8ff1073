/* An item is text with brackets in it, and a bracket is a list of ranges:
 *
 *   rack[0-1]-n[01-04,09].ib      2 x 5 names
 */
#include "topology/hostlist.h"

#include <string.h>

#include "base/text.h"
#include "topology/numbers.h"
#include "topology/report.h"

#define SEPARATORS ", \t\r\n"

typedef struct {
    uint32_t first; /* the position of `low` among the bracket's numbers */
    uint32_t width; /* that of `low` as it was written, which Slurm pads every number to */
    uint64_t low;
} range;

typedef struct {
    const char *prefix; /* the text between the last bracket and this one */
    range *ranges;
    uint32_t prefix_length;
    uint32_t range_count;
    uint32_t count;
    uint32_t step; /* how many names go by before its number changes */
} bracket;

struct topo_hostlist_item {
    uint32_t first; /* the index of its first name */
    uint16_t bracket_count;
    uint16_t suffix_length;
    bracket *brackets;
    const char *suffix;
};

typedef struct {
    const char *at;
    const char *item; /* where the item being read starts */
    size_t longest;   /* of that item's names, so far */
    bracket *next_bracket;
    range *next_range;
    topo_error *error;
} parser;

static bool refuse(const parser *p, const char *problem) {
    return topo_fail(p->error, TOPO_INVALID_ARGUMENT, "host list, at \"%.*s\": %s",
                     TOPO_QUOTED(p->item), problem);
}

static bool refuse_count(const parser *p) {
    return topo_fail(p->error, TOPO_INVALID_ARGUMENT,
                     "host list, at \"%.*s\": past the limit of %u names", TOPO_QUOTED(p->item),
                     TOPO_MAX_RANKS);
}

static size_t plain_length(const char *text) {
    size_t length = 0;
    while ((unsigned char)text[length] > ' ' && text[length] != 0x7f && text[length] != ',' &&
           text[length] != '[' && text[length] != ']' && text[length] != '/')
        length++;
    return length;
}

bool topo_host_name_check(const char *name, topo_error *error) {
    size_t length = plain_length(name);
    if (!length || name[length])
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "\"%.*s\" is no host name: one is not empty, and has no space, control "
                         "character, comma, bracket or slash",
                         TOPO_QUOTED(name));
    if (length > TOPO_MAX_HOST_NAME)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "a host name has %zu bytes, past the limit of %u", length,
                         TOPO_MAX_HOST_NAME);
    return true;
}

static bool parse_number(parser *p, uint64_t *number, size_t *width) {
    *width = strspn(p->at, "0123456789");
    if (!*width)
        return refuse(p, "brackets hold numbers and ranges, as in [01-08,12]");
    if (!topo_parse_u64(p->at, *width, number))
        return refuse(p, "a number is too large");
    p->at += *width;
    return true;
}

/* Reads from the opening bracket to after the closing one. */
static bool parse_ranges(parser *p, bracket *into) {
    size_t widest = 0;
    do {
        p->at++;
        uint64_t low, high;
        size_t width, high_width;
        if (!parse_number(p, &low, &width))
            return false;
        high = low;
        if (*p->at == '-') {
            p->at++;
            if (!parse_number(p, &high, &high_width))
                return false;
        }
        if (high < low)
            return refuse(p, "a range runs backward");
        if (high - low >= TOPO_MAX_RANKS - into->count)
            return refuse_count(p);
        *p->next_range++ = (range){into->count, (uint32_t)width, low};
        into->range_count++;
        into->count += (uint32_t)(high - low) + 1;
        widest = TOPO_MAX(widest, topo_decimal_length(high, width));
    } while (*p->at == ',');
    if (*p->at != ']')
        return refuse(p, *p->at ? "brackets hold numbers and ranges, as in [01-08,12]"
                                : "a bracket is not closed");
    p->at++;
    p->longest += widest;
    return true;
}

/* As in Slurm, the last bracket varies fastest, then the first, the second and so on. With up to
 * two brackets that is left to right, slowest first. Returns the number of names, capped. */
static uint64_t assign_steps(bracket *brackets, size_t count) {
    uint64_t names = 1;
    for (size_t i = 0; i < count; i++) {
        bracket *next = &brackets[(i + count - 1) % count];
        next->step = (uint32_t)names;
        names = topo_capped_product(names, next->count);
    }
    return names;
}

static bool parse_item(parser *p, topo_hostlist *list) {
    bracket *brackets = p->next_bracket;
    p->item = p->at;
    p->longest = 0;
    const char *text;
    size_t length;
    for (;;) {
        text = p->at;
        length = plain_length(text);
        p->at += length;
        p->longest += length;
        if (*p->at != '[')
            break;
        *p->next_bracket = (bracket){text, p->next_range, (uint32_t)length};
        if (!parse_ranges(p, p->next_bracket++))
            return false;
    }
    if (*p->at && !strchr(SEPARATORS, *p->at))
        return refuse(p, *p->at == ']' ? "a bracket is closed that was not opened"
                                       : "a host name has no slash or control character");
    if (p->longest > TOPO_MAX_HOST_NAME)
        return refuse(p, "a host name is past the limit of 253 bytes");
    size_t bracket_count = (size_t)(p->next_bracket - brackets);
    uint64_t names = assign_steps(brackets, bracket_count);
    if (names > TOPO_MAX_RANKS - list->count)
        return refuse_count(p);
    list->items[list->item_count++] = (topo_hostlist_item){list->count, (uint16_t)bracket_count,
                                                           (uint16_t)length, brackets, text};
    list->count += (uint32_t)names;
    return true;
}

/* Makes room for as much as the punctuation of the text allows. */
static bool reserve(parser *p, topo_hostlist *list, topo_arena *arena) {
    size_t items = 0, brackets = 0, ranges = 0;
    bool inside = false, in_item = false;
    for (const char *at = p->at; *at; at++) {
        inside = *at == '[' || (inside && *at != ']');
        bool separates = !inside && strchr(SEPARATORS, *at);
        items += !separates && !in_item;
        in_item = !separates;
        brackets += *at == '[';
        ranges += *at == '[' || (inside && *at == ',');
    }
    list->items = TOPO_ARENA_NEW(arena, topo_hostlist_item, items);
    p->next_bracket = TOPO_ARENA_NEW(arena, bracket, brackets);
    p->next_range = TOPO_ARENA_NEW(arena, range, ranges);
    return (list->items && p->next_bracket && p->next_range) || topo_fail_memory(p->error);
}

bool topo_hostlist_parse(topo_hostlist *list, const char *text, topo_arena *arena,
                         topo_error *error) {
    *list = (topo_hostlist){0};
    parser p = {.at = text, .error = error};
    if (!reserve(&p, list, arena))
        return false;
    for (p.at += strspn(p.at, SEPARATORS); *p.at; p.at += strspn(p.at, SEPARATORS))
        if (!parse_item(&p, list))
            return false;
    return list->count || topo_fail(error, TOPO_INVALID_ARGUMENT, "a host list is empty");
}

size_t topo_hostlist_name(const topo_hostlist *list, uint32_t index,
                          char name[TOPO_MAX_HOST_NAME + 1]) {
    const topo_hostlist_item *item = TOPO_LAST_AT_MOST(list->items, list->item_count, index);
    char *end = name;
    for (const bracket *b = item->brackets; b < item->brackets + item->bracket_count; b++) {
        uint32_t position = (index - item->first) / b->step % b->count;
        const range *r = TOPO_LAST_AT_MOST(b->ranges, b->range_count, position);
        end = mempcpy(end, b->prefix, b->prefix_length);
        end += topo_write_decimal(end, r->low + (position - r->first), r->width);
    }
    end = mempcpy(end, item->suffix, item->suffix_length);
    *end = '\0';
    return (size_t)(end - name);
}
