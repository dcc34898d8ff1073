/* The way back from names and numbers to ranges. hostlist.h declares these. */
#include <string.h>

#include "base/text.h"
#include "topology/hostlist.h"
#include "topology/numbers.h"

/* Names that differ in one number: PREFIX NUMBER SUFFIX. */
typedef struct {
    const char *prefix;
    size_t prefix_length;
    const char *suffix;
} pattern;

typedef struct {
    const char *digits;
    size_t width;
    uint64_t value;
} numeral;

static bool match(const pattern *p, const char *name, numeral *out) {
    if (strncmp(name, p->prefix, p->prefix_length) != 0)
        return false;
    out->digits = name + p->prefix_length;
    out->width = strspn(out->digits, "0123456789");
    return out->width && strcmp(out->digits + out->width, p->suffix) == 0 &&
           topo_parse_u64(out->digits, out->width, &out->value);
}

/* The pattern around the first place where two names differ. */
static pattern pattern_of(const char *a, const char *b) {
    size_t same = 0;
    while (a[same] && a[same] == b[same])
        same++;
    while (same && topo_is_digit(a[same - 1]))
        same--;
    return (pattern){a, same, a + same + strspn(a + same, "0123456789")};
}

/* Appends the range that starts with `low`, which is names[0], and returns how many it covers. */
static size_t append_range(topo_buf *out, const pattern *p, numeral low, const char *const *names,
                           size_t count) {
    numeral high = low, next;
    size_t used = 1;
    while (used < count && match(p, names[used], &next) && next.value > high.value &&
           next.value - high.value == 1 &&
           next.width == topo_decimal_length(next.value, low.width)) {
        high = next;
        used++;
    }
    topo_buf_append(out, low.digits, low.width);
    if (used > 1) {
        topo_buf_putc(out, '-');
        topo_buf_append(out, high.digits, high.width);
    }
    return used;
}

/* Appends one item of a host list, and returns how many names it covers. */
static size_t append_item(topo_buf *out, const char *const *names, size_t count) {
    pattern p = pattern_of(names[0], names[count > 1]);
    numeral number;
    if (count == 1 || !match(&p, names[0], &number) || !match(&p, names[1], &number)) {
        topo_buf_puts(out, names[0]);
        return 1;
    }
    topo_buf_append(out, p.prefix, p.prefix_length);
    size_t used = 0;
    while (used < count && match(&p, names[used], &number)) {
        topo_buf_putc(out, used ? ',' : '[');
        used += append_range(out, &p, number, names + used, count - used);
    }
    topo_buf_putc(out, ']');
    topo_buf_puts(out, p.suffix);
    return used;
}

void topo_hostlist_compress(topo_buf *out, const char *const *names, size_t count) {
    for (size_t done = 0; done < count;) {
        if (done)
            topo_buf_putc(out, ',');
        done += append_item(out, names + done, count - done);
    }
}

void topo_append_ranges(topo_buf *out, const uint32_t *numbers, size_t count) {
    for (size_t first = 0, last; first < count; first = last + 1) {
        last = first;
        while (last + 1 < count && numbers[last + 1] == numbers[last] + 1)
            last++;
        topo_buf_printf(out, "%s%u", first ? "," : "", numbers[first]);
        if (last > first)
            topo_buf_printf(out, "-%u", numbers[last]);
    }
}
