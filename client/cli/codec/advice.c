/* What the parsers' own words for the commonest slips leave out: the cause, and what to do. */
#include <string.h>

#include "client/cli/codec/node.h"

#define NO_BREAK_SPACE "\xC2\xA0"

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* Whether the last thing before `at` is a comma. */
static bool follows_comma(const char *text, const char *at) {
    while (at > text && strchr(" \t\n", at[-1]))
        at--;
    return at > text && at[-1] == ',';
}

const char *cli_syntax_advice(const char *text, size_t line_number, bool json) {
    const char *line = text;
    for (size_t i = 1; i < line_number && strchr(line, '\n'); i++)
        line = strchr(line, '\n') + 1;
    const char *word = line + strspn(line, " \t");

    if (!text[strspn(text, " \t\n")])
        return "; the file holds nothing";
    if (starts_with(word, "```"))
        return "; remove the Markdown fence";
    if (memmem(text, (size_t)(strchrnul(line, '\n') - text), NO_BREAK_SPACE, 2))
        return "; there is a no-break space (U+00A0) on this line or before it";
    if (!json)
        return line[strspn(line, " -")] == '\t'
                   ? "; indent with spaces, as YAML allows no tabs there"
                   : "";
    if (starts_with(word, "//") || starts_with(word, "/*") || *word == '#')
        return "; JSON has no comments, but YAML does";
    if ((*word == '}' || *word == ']') && follows_comma(text, word))
        return "; JSON allows no comma after the last item";
    return "";
}
