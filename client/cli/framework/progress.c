#include "client/cli/framework/progress.h"

#include "base/clock.h"
#include "client/cli/framework/print.h"

#define REDRAW_MS 100
#define REPORT_MS 10000
#define FIGURES_WIDTH 50 /* of what follows the bar */

static void draw(cli_progress *progress) {
    static const char full[] = "##############################";
    cli_context *cli = progress->cli;
    double part = progress->total ? (double)progress->done / (double)progress->total : 1;
    uint64_t now = topo_monotonic_ms(), elapsed = TOPO_MAX(now - progress->start_ms, 1);
    if (progress->terminal) {
        /* A line that wraps cannot be redrawn. */
        int room = (int)cli_terminal_width(stderr) - FIGURES_WIDTH;
        int width = TOPO_MIN((int)sizeof full - 1, TOPO_MAX(room, 0));
        fprintf(stderr, "\r\033[K[%-*.*s] ", width, (int)(part * width), full);
    }
    fprintf(stderr, "%3d%%  %s of %s, %s/s%s", (int)(part * 100),
            cli_show_bytes(cli, progress->done), cli_show_bytes(cli, progress->total),
            cli_show_bytes(cli, progress->done * 1000 / elapsed), progress->terminal ? "" : "\n");
    fflush(stderr);
    progress->next_ms = now + (progress->terminal ? REDRAW_MS : REPORT_MS);
}

cli_progress cli_progress_start(cli_context *cli, uint64_t total) {
    uint64_t now = topo_monotonic_ms();
    cli_progress progress = {cli, total, 0, now, now + REPORT_MS, cli_is_terminal(stderr)};
    if (progress.terminal)
        draw(&progress);
    return progress;
}

void cli_progress_add(cli_progress *progress, uint64_t bytes) {
    progress->done += bytes;
    if (topo_monotonic_ms() >= progress->next_ms)
        draw(progress);
}

void cli_progress_finish(cli_progress *progress) {
    if (!progress->terminal)
        return;
    draw(progress);
    fputc('\n', stderr);
}
