#include "client/cli/commands/queries/picture.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/commands/jobs/describe.h"
#include "client/cli/framework/table.h"

enum {
    RUN_LENGTH = 16,    /* the most ranks in a row, where hosts are not known */
    FULL_ROWS = 8,      /* up to here, rows are drawn in full, */
    FULL_DEVICES = 256, /* if they have no more devices than this */
    FIRST_LINES = 24,   /* of very many rows */
    LAST_LINES = 4,
    STRIP_DEVICES = 16, /* on a row's line */
    LIST_WIDTH = 24,
    AXIS_COLUMNS = CLI_TABLE_COLUMNS - 4,
};

#define SPARE UINT32_MAX

typedef struct {
    const char *name, *location;
    uint32_t *ranks; /* of each device, ascending, so the spares come last */
    uint32_t device_count, rank_count;
} row;

/* The longest run that cuts through no group of a fast axis. */
static uint32_t run_length(const topo_layout *layout) {
    uint32_t best = layout->rank_count <= RUN_LENGTH ? layout->rank_count : 1;
    for (uint32_t i = 0; i < layout->axis_count; i++) {
        const topo_span *span = &layout->axes[i].span;
        for (const topo_digit *digit = span->digits; digit < span->digits + span->count; digit++) {
            for (uint32_t part = 1; part * digit->step <= RUN_LENGTH; part++) {
                if (digit->size % part == 0)
                    best = TOPO_MAX(best, part * digit->step);
            }
        }
    }
    return best < RUN_LENGTH / 4 && best < layout->rank_count ? RUN_LENGTH : best;
}

uint32_t cli_picture_rows(const cli_picture *picture) {
    if (picture->devices->host_count)
        return picture->devices->host_count;
    return (picture->layout->rank_count - 1) / run_length(picture->layout) + 1;
}

static row read_row(const cli_picture *picture, uint32_t index) {
    cli_context *cli = picture->cli;
    if (!picture->devices->host_count) {
        uint32_t length = run_length(picture->layout), first = index * length;
        length = TOPO_MIN(length, picture->layout->rank_count - first);
        row run = {"", "", CLI_NEW(cli, uint32_t, length), length, length};
        for (uint32_t i = 0; i < length; i++)
            run.ranks[i] = first + i;
        return run;
    }
    topo_host host;
    topo_devices_host(picture->devices, index, &host);
    topo_buf location = {0};
    for (size_t i = 0; i < host.location_count; i++)
        topo_buf_printf(&location, "%s%s", i ? "/" : "", host.location[i]);
    row seats = {cli_sprintf(cli, "%s", host.name), cli_keep(cli, &location),
                 CLI_NEW(cli, uint32_t, host.device_count), host.device_count, host.rank_count};
    for (uint32_t i = 0; i < host.device_count; i++)
        seats.ranks[i] =
            i < host.rank_count ? topo_devices_at(picture->devices, (topo_seat){index, i}) : SPARE;
    return seats;
}

static cli_style colour(uint32_t index) {
    static const cli_style palette[] = {CLI_CYAN, CLI_YELLOW, CLI_MAGENTA, CLI_GREEN, CLI_BLUE};
    return palette[index % TOPO_COUNT(palette)];
}

/* The number of the rank's group. */
static uint32_t group_of(const cli_picture *picture, uint32_t rank) {
    if (rank == SPARE)
        return SPARE;
    topo_span rest = topo_span_rest(picture->grouping, picture->layout->rank_count);
    return topo_span_index(&rest, rank);
}

/* Gaps help only where a group's members are neighbours. */
static bool gap_before(const cli_picture *picture, const row *seats, uint32_t at) {
    const topo_span *span = picture->grouping;
    return at && span->count && span->digits[span->count - 1].step == 1 &&
           group_of(picture, seats->ranks[at]) != group_of(picture, seats->ranks[at - 1]);
}

/* ---- In full ---- */

typedef struct {
    size_t name, label, cell;
} widths;

static void draw_labels(const widths *width, const char *name, const char *label) {
    size_t padding = width->name - cli_text_width(name) + (width->name ? 2 : 0);
    cli_put(stdout, CLI_BOLD, "%s", name);
    cli_put(stdout, CLI_DIM, "%*s", (int)(padding + width->label), label);
    putchar(' ');
}

static void draw_ranks(const cli_picture *picture, const widths *width, const row *seats,
                       uint32_t first, uint32_t end) {
    draw_labels(width, first ? "" : seats->name, "rank");
    for (uint32_t i = first; i < end; i++) {
        uint32_t rank = seats->ranks[i];
        int cell = (int)width->cell + (i > first && gap_before(picture, seats, i) ? 2 : 0);
        if (rank == SPARE)
            cli_put(stdout, CLI_DIM, "%*s", cell, ".");
        else
            cli_put(stdout, colour(group_of(picture, rank)), "%*u", cell, rank);
    }
    if (!seats->rank_count)
        cli_put(stdout, CLI_DIM, "   spare");
    if (!first && *seats->location)
        cli_put(stdout, CLI_DIM, "   %s", seats->location);
    putchar('\n');
}

/* An index is written where it changes, and drawn on as a line while it does not. */
static void draw_axis(const cli_picture *picture, const widths *width, const row *seats,
                      const topo_axis *axis, uint32_t first, uint32_t end) {
    static const char dashes[] = "----------------";
    draw_labels(width, "", axis->name);
    for (uint32_t i = first, before = SPARE; i < end; i++) {
        uint32_t index = topo_span_index(&axis->span, seats->ranks[i]);
        int cell = (int)width->cell + (i > first && gap_before(picture, seats, i) ? 2 : 0);
        if (index == before)
            cli_put(stdout, CLI_DIM, "%.*s", cell, dashes);
        else
            cli_put(stdout, CLI_PLAIN, "%*u", cell, index);
        before = index;
    }
    putchar('\n');
}

static void draw_in_full(const cli_picture *picture, const row *rows, uint32_t count) {
    widths width = {0, strlen("rank"),
                    (size_t)snprintf(NULL, 0, "%u", picture->layout->rank_count - 1) + 1};
    width.cell = TOPO_MAX(width.cell, 3);
    for (uint32_t i = 0; i < count; i++)
        width.name = TOPO_MAX(width.name, cli_text_width(rows[i].name));
    for (size_t i = 0; i < picture->axis_count; i++)
        width.label = TOPO_MAX(width.label, strlen(picture->axes[i]->name));

    /* A wide host is folded at a power of two, allowing for a gap after every second device. */
    uint32_t fold = RUN_LENGTH * 2;
    while (fold > 4 &&
           width.name + width.label + 3 + fold * (width.cell + 1) > cli_terminal_width(stdout))
        fold /= 2;
    for (const row *seats = rows; seats < rows + count; seats++) {
        for (uint32_t first = 0; first < seats->device_count; first += fold) {
            putchar('\n');
            draw_ranks(picture, &width, seats, first, TOPO_MIN(first + fold, seats->device_count));
            for (size_t i = 0; i < picture->axis_count && first < seats->rank_count; i++)
                draw_axis(picture, &width, seats, picture->axes[i], first,
                          TOPO_MIN(first + fold, seats->rank_count));
        }
    }
}

/* ---- A line each ---- */

static int compare_numbers(const void *a, const void *b) {
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static const char *show_indexes(cli_context *cli, const row *seats, const topo_axis *axis) {
    uint32_t *indexes = CLI_NEW(cli, uint32_t, seats->rank_count);
    for (uint32_t i = 0; i < seats->rank_count; i++)
        indexes[i] = topo_span_index(&axis->span, seats->ranks[i]);
    qsort(indexes, seats->rank_count, sizeof *indexes, compare_numbers);
    size_t count = 0;
    for (uint32_t i = 0; i < seats->rank_count; i++) {
        if (!count || indexes[count - 1] != indexes[i])
            indexes[count++] = indexes[i];
    }
    return cli_show_brief(cli, cli_show_ranges(cli, indexes, count), LIST_WIDTH);
}

static const char *show_strip(const cli_picture *picture, const row *seats) {
    topo_buf strip = {0};
    for (uint32_t i = 0; i < TOPO_MIN(seats->device_count, STRIP_DEVICES); i++)
        topo_buf_printf(&strip, "%s%c", gap_before(picture, seats, i) ? " " : "",
                        seats->ranks[i] == SPARE ? '.' : '#');
    if (seats->device_count > STRIP_DEVICES)
        topo_buf_printf(&strip, " +%u", seats->device_count - STRIP_DEVICES);
    return cli_keep(picture->cli, &strip);
}

static void add_line(const cli_picture *picture, cli_table *table, const row *seats) {
    cli_context *cli = picture->cli;
    const char *ranks = cli_show_ranges(cli, seats->ranks, seats->rank_count);
    cli_cell(table, "%s", seats->name);
    cli_styled_cell(table, seats->rank_count ? colour(group_of(picture, seats->ranks[0])) : CLI_DIM,
                    "%s", show_strip(picture, seats));
    cli_cell(table, "%s", seats->rank_count ? cli_show_brief(cli, ranks, LIST_WIDTH) : "spare");
    for (size_t i = 0; i < TOPO_MIN(picture->axis_count, AXIS_COLUMNS); i++)
        cli_cell(table, "%s", show_indexes(cli, seats, picture->axes[i]));
    cli_cell(table, "%s", seats->location);
}

static void draw_lines(const cli_picture *picture, const uint32_t *rows, uint32_t count, bool all) {
    topo_buf headings = {0};
    topo_buf_puts(&headings, "HOST\tDEVICES\tRANKS");
    for (size_t i = 0; i < TOPO_MIN(picture->axis_count, AXIS_COLUMNS); i++)
        topo_buf_printf(&headings, "\t%s", picture->axes[i]->name);
    topo_buf_puts(&headings, "\tLOCATION");
    cli_table table = cli_table_start(cli_keep(picture->cli, &headings));

    bool cut = !all && count > FIRST_LINES + 2 * LAST_LINES;
    for (uint32_t i = 0; i < count; i++) {
        if (cut && i == FIRST_LINES) {
            for (size_t column = 0; column < table.column_count; column++)
                cli_styled_cell(&table, CLI_DIM, "%s", column == 1 ? ":" : "");
            i = count - LAST_LINES;
        }
        row seats = read_row(picture, rows[i]);
        add_line(picture, &table, &seats);
    }
    putchar('\n');
    cli_table_print(&table);
    if (cut)
        cli_line(stdout, CLI_DIM, "%s are left out: --all shows them%s",
                 cli_show_count(picture->cli, count - FIRST_LINES - LAST_LINES,
                                picture->devices->host_count ? "host" : "row"),
                 picture->devices->host_count ? ", and --hosts LIST draws a few in full" : "");
}

void cli_picture_draw(const cli_picture *picture, const uint32_t *rows, uint32_t count, bool all) {
    row few[FULL_ROWS];
    uint32_t devices = 0;
    for (uint32_t i = 0; count <= FULL_ROWS && i < count; i++) {
        few[i] = read_row(picture, rows[i]);
        devices += few[i].device_count;
    }
    if (count <= FULL_ROWS && devices <= FULL_DEVICES)
        draw_in_full(picture, few, count);
    else
        draw_lines(picture, rows, count, all);
}
