#include "server/store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A side file, because SQLite's own locks on the database vanish when any descriptor of that file
 * is closed, and are not held between transactions. */
#define LOCK_NAME "topod.lock"

/* Makes the last part of `path`, and syncs its parent so that a power cut cannot undo that. */
static bool make_one(const char *path) {
    if (mkdir(path, 0700) != 0)
        return errno == EEXIST;
    char parent[PATH_MAX + sizeof "/.."];
    snprintf(parent, sizeof parent, "%s/..", path);
    int fd = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
    return true;
}

/* Sets errno on failure. */
static bool make_all(const char *path) {
    char part[PATH_MAX];
    if (snprintf(part, sizeof part, "%s", path) >= (int)sizeof part) {
        errno = ENAMETOOLONG;
        return false;
    }
    for (char *slash = part; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (!make_one(part))
            return false;
        *slash = '/';
    }
    return make_one(part);
}

/* Sets errno on failure. */
static int open_lock(const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    /* An old lock file may be writable in a folder that is not. */
    int lock = faccessat(folder, ".", W_OK, AT_EACCESS) == 0
                   ? openat(folder, LOCK_NAME, O_RDWR | O_CREAT | O_CLOEXEC, 0600)
                   : -1;
    int cause = errno;
    close(folder);
    errno = cause;
    return lock;
}

int store_folder_lock(const char *path, topo_error *error) {
    bool made = make_all(path);
    int lock = made ? open_lock(path) : -1;
    if (lock < 0) {
        topo_error_set(error, TOPO_FAILED_PRECONDITION,
                       "cannot %s the data folder %s: %s; --data-dir must name a folder that this "
                       "user can write",
                       made ? "write in" : "create", path, strerror(errno));
        return -1;
    }
    if (flock(lock, LOCK_EX | LOCK_NB) == 0)
        return lock;
    if (errno == EWOULDBLOCK)
        topo_error_set(error, TOPO_FAILED_PRECONDITION,
                       "the data folder %s is in use by another topod, which holds its lock; stop "
                       "that one, or give this one its own --data-dir",
                       path);
    else
        topo_error_set(error, TOPO_FAILED_PRECONDITION,
                       "cannot lock the data folder %s: %s; it must be on a file system with flock",
                       path, strerror(errno));
    close(lock);
    return -1;
}
