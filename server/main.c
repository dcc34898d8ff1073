#include <signal.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "server/app/daemon.h"

enum {
    EXIT_REFUSED = 1,
    EXIT_USAGE = 2
};

static void configure_log(const srv_options *options) {
    static const char *const levels[] = {"debug", "info", "warning", "error"};
    topo_log_level least = TOPO_LOG_DEBUG;
    while (least < TOPO_LOG_ERROR && strcmp(options->log_level, levels[least]) != 0)
        least++;
    topo_log_configure(least,
                       strcmp(options->log_format, "json") == 0 ? TOPO_LOG_JSON : TOPO_LOG_TEXT);
}

static int complain_of_usage(const topo_error *error) {
    topo_buf text = {0};
    topo_append_printable(&text, error->message);
    fprintf(stderr, "topod: %s\nSee `topod --help`.\n", topo_buf_text(&text));
    topo_buf_fini(&text);
    return EXIT_USAGE;
}

int main(int argc, char **argv) {
    srv_options options;
    topo_error error;
    if (!srv_options_parse(&options, argv + (argc > 0), &error))
        return complain_of_usage(&error);
    if (options.help) {
        srv_options_print_help(stdout);
        return 0;
    }
    if (options.version) {
        puts("topod " TOPOD_VERSION);
        return 0;
    }
    /* A closed pipe and a file past its size limit are errors to handle, not reasons to die. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    configure_log(&options);
    if (!srv_daemon_run(&options, &error)) {
        topo_log(TOPO_LOG_ERROR, "%s", error.message);
        return EXIT_REFUSED;
    }
    topo_log(TOPO_LOG_INFO, "stopped");
    return 0;
}
