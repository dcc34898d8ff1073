#include "client/cli/formats/hostfiles/lines.h"

#include <string.h>

#include "base/text.h"
#include "client/cli/support/alloc.h"

#define SPACES " \t\f\v"
#define MAX_QUOTE 200

/* Appends one line of the file, and returns whether it is continued. */
static bool append_part(cli_lines *lines, topo_buf *out) {
    const char *start = lines->next + strspn(lines->next, SPACES);
    size_t size = strcspn(start, "#\n");
    const char *end = strchrnul(start, '\n');
    bool indented = start != lines->next;
    lines->next = *end ? end + 1 : end;
    lines->lines_read++;
    while (size && strchr(SPACES, start[size - 1]))
        size--;
    bool continued = size && start[size - 1] == '\\';
    /* A host list may be broken after a comma, and its next part indented. */
    if (indented && out->size && out->data[out->size - 1] != ',')
        topo_buf_putc(out, ' ');
    topo_buf_append(out, start, size - continued);
    return continued;
}

/* Text pasted from a web page has these, and nobody can see them. */
static void replace_no_break_spaces(char *text) {
    for (char *at = text; (at = strstr(at, "\xC2\xA0"));)
        at[0] = at[1] = ' ';
}

static void close_up_equals(char *text) {
    char *out = text;
    for (const char *in = text; *in;) {
        size_t gap = strspn(in, SPACES);
        if (gap == 0)
            *out++ = *in++;
        else if (in[gap] != '=' && (out == text || out[-1] != '='))
            *out++ = ' ';
        in += gap;
    }
    *out = '\0';
}

bool cli_lines_next(cli_lines *lines) {
    topo_buf line = {0};
    while (*lines->next && line.size == 0) {
        lines->number = lines->lines_read + 1;
        while (append_part(lines, &line) && *lines->next)
            continue;
    }
    lines->text = cli_arena_keep(lines->arena, &line);
    lines->rest = cli_arena_printf(lines->arena, "%s", lines->text);
    replace_no_break_spaces(lines->rest);
    close_up_equals(lines->rest);
    return lines->text[0];
}

char *cli_lines_word(cli_lines *lines) {
    char *word = lines->rest + strspn(lines->rest, " "), *end = word;
    for (bool quoted = false; *end && (quoted || *end != ' '); end++)
        quoted ^= *end == '"';
    lines->rest = *end ? end + 1 : end;
    *end = '\0';
    return *word ? word : NULL;
}

char *cli_word_value(char *word) {
    char *value = strchr(word, '=');
    if (!value)
        return NULL;
    *value++ = '\0';
    size_t size = strlen(value);
    if (size < 2 || value[0] != '"' || value[size - 1] != '"')
        return value;
    value[size - 1] = '\0';
    return value + 1;
}

bool cli_lines_blame(const cli_lines *lines, topo_error *error) {
    size_t size = topo_utf8_trim(lines->text, strnlen(lines->text, MAX_QUOTE));
    topo_error_prefix(error, "line %zu, \"%.*s%s\"", lines->number, (int)size, lines->text,
                      lines->text[size] ? "..." : "");
    return false;
}
