#include "base/text.h"

#include <ctype.h>
#include <string.h>

static bool is_continuation(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

/* How many bytes a character that starts with `lead` has; 0 if none starts so. */
static size_t announced_length(char lead) {
    unsigned char byte = (unsigned char)lead;
    return byte < 0x80   ? 1
           : byte < 0xC2 ? 0
           : byte < 0xE0 ? 2
           : byte < 0xF0 ? 3
           : byte < 0xF5 ? 4
                         : 0;
}

size_t topo_utf8_char(const char *text, size_t size) {
    size_t length = size ? announced_length(text[0]) : 0;
    if (length > size)
        return 0;
    for (size_t i = 1; i < length; i++)
        if (!is_continuation(text[i]))
            return 0;
    if (length < 3)
        return length;
    unsigned start = (unsigned)(unsigned char)text[0] << 8 | (unsigned char)text[1];
    bool overlong = start < 0xE0A0 || (start >= 0xF000 && start < 0xF090);
    bool surrogate = start >= 0xEDA0 && start < 0xEE00;
    return overlong || surrogate || start >= 0xF490 ? 0 : length;
}

bool topo_utf8_valid(const char *text, size_t size) {
    for (size_t at = 0; at < size;) {
        size_t length = (unsigned char)text[at] < 0x80 ? 1 : topo_utf8_char(text + at, size - at);
        if (!length)
            return false;
        at += length;
    }
    return true;
}

size_t topo_utf8_trim(const char *text, size_t size) {
    for (size_t back = 1; back <= 3 && back <= size; back++)
        if (!is_continuation(text[size - back]))
            return announced_length(text[size - back]) > back ? size - back : size;
    return size;
}

bool topo_parse_u64(const char *text, size_t size, uint64_t *out) {
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        if (text[i] < '0' || text[i] > '9' || __builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, text[i] - '0', &value))
            return false;
    *out = value;
    return size > 0;
}

bool topo_parse_duration(const char *text, uint64_t *out_ms) {
    static const struct {
        const char *name;
        uint64_t ms;
    } units[] = {{"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60 * 1000}, {"h", 60 * 60 * 1000}};
    static const char digits[] = "0123456789";

    /* Nine digits on each side of the point keep the products below in range. */
    uint64_t whole, fraction = 0, scale = 1;
    size_t length = strspn(text, digits);
    if (length > 9 || !topo_parse_u64(text, length, &whole))
        return false;
    text += length;
    if (*text == '.') {
        length = strspn(++text, digits);
        if (length > 9 || !topo_parse_u64(text, length, &fraction))
            return false;
        for (text += length; length; length--)
            scale *= 10;
    }
    for (size_t i = 0; i < TOPO_COUNT(units); i++) {
        if (strcmp(text, units[i].name) == 0) {
            *out_ms = whole * units[i].ms + (fraction * units[i].ms + scale - 1) / scale;
            return true;
        }
    }
    return false;
}

/* C0, DEL and C1. */
static bool is_control(const char *character, size_t length) {
    unsigned char first = (unsigned char)character[0];
    if (length == 2)
        return first == 0xC2 && (unsigned char)character[1] < 0xA0;
    return first < 0x20 || first == 0x7F;
}

void topo_append_printable(topo_buf *out, const char *text) {
    for (const char *end = text + strlen(text); text < end;) {
        size_t length = topo_utf8_char(text, (size_t)(end - text));
        if (length && !is_control(text, length)) {
            topo_buf_append(out, text, length);
            text += length;
        } else if (*text == '\n' || *text == '\t') {
            topo_buf_puts(out, *text++ == '\n' ? "\\n" : "\\t");
        } else {
            topo_buf_printf(out, "\\x%02x", (unsigned char)*text++);
        }
    }
}

void topo_append_json_string(topo_buf *out, const char *text) {
    topo_buf_putc(out, '"');
    for (const char *end = text + strlen(text); text < end;) {
        size_t length = topo_utf8_char(text, (size_t)(end - text));
        if (!length)
            topo_buf_puts(out, "\\ufffd");
        else if (is_control(text, length))
            topo_buf_printf(out, "\\u%04x", (unsigned char)text[length - 1]);
        else if (*text == '"' || *text == '\\')
            topo_buf_printf(out, "\\%c", *text);
        else
            topo_buf_append(out, text, length);
        text += length ? length : 1;
    }
    topo_buf_putc(out, '"');
}

size_t topo_edit_distance(const char *a, const char *b) {
    enum {
        LONGEST = 64
    };
    size_t a_length = strlen(a), b_length = strlen(b), row[LONGEST + 1];
    if (a_length > LONGEST || b_length > LONGEST)
        return SIZE_MAX;
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            size_t replace =
                diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]));
            size_t add_or_drop = TOPO_MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = TOPO_MIN(replace, add_or_drop);
        }
    }
    return row[b_length];
}
