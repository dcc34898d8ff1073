#include "client/cli/framework/print.h"

#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/clock.h"
#include "base/text.h"
#include "topology/hostlist.h"

bool cli_is_terminal(FILE *out) {
    const char *term = getenv("TERM");
    return isatty(fileno(out)) && !(term && strcmp(term, "dumb") == 0);
}

/* Tables ask for every cell, so the answer for stdout is kept. */
static bool shows_styles(FILE *out) {
    static int of_stdout = -1;
    if (out == stdout && of_stdout >= 0)
        return of_stdout;
    const char *no_color = getenv("NO_COLOR");
    bool shows = cli_is_terminal(out) && !(no_color && *no_color);
    if (out == stdout)
        of_stdout = shows;
    return shows;
}

TOPO_PRINTF(4, 0)
static void print(FILE *out, cli_style style, const char *end, const char *format, va_list args) {
    static const int codes[] = {
        [CLI_BOLD] = 1,    [CLI_DIM] = 2,   [CLI_RED] = 31,     [CLI_GREEN] = 32,
        [CLI_YELLOW] = 33, [CLI_BLUE] = 34, [CLI_MAGENTA] = 35, [CLI_CYAN] = 36,
    };
    topo_buf raw = {0}, shown = {0};
    topo_buf_vprintf(&raw, format, args);
    bool styled = style != CLI_PLAIN && shows_styles(out);
    if (styled)
        topo_buf_printf(&shown, "\033[%dm", codes[style]);
    topo_append_printable(&shown, topo_buf_text(&raw));
    topo_buf_printf(&shown, "%s%s", styled ? "\033[0m" : "", end);
    if (out == stderr)
        fflush(stdout); /* keeps the order where both go to one place */
    fputs(cli_need(raw.failed || shown.failed ? NULL : (char *)topo_buf_text(&shown)), out);
    topo_buf_fini(&raw);
    topo_buf_fini(&shown);
}

void cli_put(FILE *out, cli_style style, const char *format, ...) {
    va_list args;
    va_start(args, format);
    print(out, style, "", format, args);
    va_end(args);
}

void cli_line(FILE *out, cli_style style, const char *format, ...) {
    va_list args;
    va_start(args, format);
    print(out, style, "\n", format, args);
    va_end(args);
}

void cli_warn(const char *format, ...) {
    cli_put(stderr, CLI_YELLOW, "warning: ");
    va_list args;
    va_start(args, format);
    print(stderr, CLI_PLAIN, "\n", format, args);
    va_end(args);
}

void cli_report(const char *message) {
    cli_put(stderr, CLI_RED, "topoctl: ");
    for (const char *line = message, *end; *line; line = *end ? end + 1 : end) {
        end = strchrnul(line, '\n');
        cli_line(stderr, CLI_PLAIN, "%s%.*s", line == message ? "" : "  ", (int)(end - line), line);
    }
}

size_t cli_terminal_width(FILE *out) {
    struct winsize size;
    if (ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col)
        return size.ws_col;
    const char *text = getenv("COLUMNS");
    uint64_t columns;
    if (text && topo_parse_u64(text, strlen(text), &columns) && columns && columns <= UINT16_MAX)
        return columns;
    return 100;
}

/* Text is UTF-8 whatever the user's locale says, and the process's own locale stays "C". */
static size_t character_width(const char *character, size_t length) {
    static locale_t utf8;
    if (!utf8 && !(utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)))
        return 1;
    locale_t before = uselocale(utf8);
    wchar_t wide;
    int width = mbrtowc(&wide, character, length, &(mbstate_t){0}) == length ? wcwidth(wide) : 1;
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

size_t cli_text_width(const char *text) {
    size_t width = 0;
    for (const char *end = text + strlen(text); text < end;) {
        size_t length = topo_utf8_char(text, (size_t)(end - text));
        width += length > 1 ? character_width(text, length) : 1;
        text += length ? length : 1;
    }
    return width;
}

const char *cli_show_bytes(cli_context *cli, uint64_t bytes) {
    if (bytes < 1024)
        return cli_sprintf(cli, "%" PRIu64 " B", bytes);
    const char *prefix = "KMGTPE";
    double amount = (double)bytes / 1024;
    for (; amount >= 1023.95; prefix++)
        amount /= 1024;
    return cli_sprintf(cli, "%.1f %ciB", amount, *prefix);
}

const char *cli_show_number(cli_context *cli, uint64_t number) {
    char text[sizeof "18,446,744,073,709,551,615"], *at = text + sizeof text;
    *--at = '\0';
    for (int digits = 0; number || !digits; digits++, number /= 10) {
        if (digits && digits % 3 == 0)
            *--at = ',';
        *--at = (char)('0' + number % 10);
    }
    return cli_sprintf(cli, "%s", at);
}

const char *cli_show_count(cli_context *cli, uint64_t count, const char *noun) {
    return cli_sprintf(cli, "%s %s%s", cli_show_number(cli, count), noun, count == 1 ? "" : "s");
}

const char *cli_show_ranges(cli_context *cli, const uint32_t *numbers, size_t count) {
    topo_buf text = {0};
    topo_append_ranges(&text, numbers, count);
    return cli_keep(cli, &text);
}

const char *cli_show_shape(cli_context *cli, const uint64_t *lengths, size_t count) {
    return cli_arena_shape(&cli->arena, lengths, count);
}

const char *cli_show_time(cli_context *cli, int64_t unix_ms) {
    char stamp[TOPO_TIMESTAMP_SIZE];
    topo_format_timestamp(unix_ms, stamp);
    if (strlen(stamp) != sizeof stamp - 1)
        return "?";
    return cli_sprintf(cli, "%.10s %.8sZ", stamp, stamp + 11);
}
