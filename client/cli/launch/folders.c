#include "client/cli/launch/folders.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/support/alloc.h"

char *cli_make_private_folder(topo_arena *arena) {
    /* A container may have no /tmp that can be written. */
    const char *parents[] = {getenv("TMPDIR"), "/tmp", "/dev/shm"};
    for (size_t i = 0; i < TOPO_COUNT(parents); i++) {
        if (!parents[i] || *parents[i] != '/')
            continue;
        char *path = mkdtemp(cli_arena_printf(arena, "%s/topod-XXXXXX", parents[i]));
        if (path)
            return path;
    }
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    remove(path);
    return 0;
}

void cli_remove_folder(const char *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

bool cli_make_folders(const char *path) {
    topo_arena arena = {0};
    char *whole = cli_arena_printf(&arena, "%s/", path);
    int cause = 0;
    for (char *slash = whole; !cause && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        cause = mkdir(whole, 0777) == 0 || errno == EEXIST ? 0 : errno;
        *slash = '/';
    }
    if (!cause && access(whole, W_OK | X_OK) != 0)
        cause = errno;
    topo_arena_fini(&arena);
    errno = cause;
    return !cause;
}
