#include "client/cli/launch/private_daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "client/cli/launch/folders.h"
#include "client/cli/support/alloc.h"

#define LISTENING "listening on "
#define LOG_MAX 65536
#define POLL_MS 5

/* The one that was installed or built with this topoctl, or else that of the PATH. */
static char *find_program(topo_arena *arena) {
    static const char *const places[] = {"topod", "../sbin/topod", "../../server/topod"};
    char self[PATH_MAX] = "";
    char *slash = readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
    for (size_t i = 0; slash && i < TOPO_COUNT(places); i++) {
        char *path = cli_arena_printf(arena, "%.*s/%s", (int)(slash - self), self, places[i]);
        if (access(path, X_OK) == 0)
            return path;
    }
    return "topod";
}

/* What is meant for another daemon must not steer this one. An empty variable is not set. */
static void blank_settings(topo_buf *variables) {
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "TOPOD_", strlen("TOPOD_")) == 0)
            topo_buf_printf(variables, "%.*s=%c", (int)strcspn(*entry, "="), *entry, '\0');
    topo_buf_printf(variables, "NOTIFY_SOCKET=%c", '\0');
}

static const char *await_address(cli_keeper *keeper, const char *log_path, topo_arena *arena,
                                 topo_error *error) {
    for (;;) {
        bool ended = poll(&(struct pollfd){keeper->fd, POLLIN}, 1, POLL_MS) > 0;
        topo_buf bytes = {0};
        if (!topo_read_file(log_path, LOG_MAX, &bytes, error))
            return NULL;
        char *log = cli_arena_keep(arena, &bytes), *address = strstr(log, LISTENING);
        if (ended) {
            topo_error_set(error, TOPO_UNAVAILABLE, "the private daemon did not start: %s", log);
            return NULL;
        }
        if (address && strchr(address, '\n')) {
            address += strlen(LISTENING);
            return strsep(&address, " \n");
        }
    }
}

const char *cli_start_private_daemon(cli_keeper *keeper, topo_arena *arena, topo_error *error) {
    char *folder = cli_make_private_folder(arena);
    char *log_path = folder ? cli_arena_printf(arena, "%s/log", folder) : NULL;
    int log = folder ? open(log_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (log < 0) {
        topo_error_set(error, TOPO_FAILED_PRECONDITION,
                       "cannot make a temporary folder (%s); set TMPDIR", strerror(errno));
        return NULL;
    }
    char *argv[] = {find_program(arena), "--listen", "127.0.0.1:0", "--threads", "1",
                    "--data-dir",        folder,     NULL};
    cli_process daemon = {argv, .out = log, .err = log, .blocks_signals = true};
    blank_settings(&daemon.variables);
    bool started = cli_keeper_init(keeper, &(cli_keeper_options){&daemon, 1, 0, folder}, error);
    topo_buf_fini(&daemon.variables);
    close(log);
    const char *address = started ? await_address(keeper, log_path, arena, error) : NULL;
    if (!started)
        cli_remove_folder(folder);
    else if (!address)
        cli_keeper_fini(keeper);
    return address;
}
