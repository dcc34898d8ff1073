#include "client/cli/formats/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static bool check_file(int fd, const char *path, struct stat *status, topo_error *error) {
    static const char lfs[] = "version https://git-lfs";
    char start[sizeof lfs - 1];
    if (fd < 0 || fstat(fd, status) != 0)
        return topo_fail(error, TOPO_NOT_FOUND, "%s: %s", path, strerror(errno));
    if (!S_ISREG(status->st_mode))
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "%s: not a regular file", path);
    if (cli_input_read(fd, path, start, sizeof start, 0, NULL) && !memcmp(start, lfs, sizeof start))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "%s: only a Git LFS pointer; fetch the file with `git lfs pull`", path);
    return true;
}

int cli_input_open(const char *path, struct stat *status, topo_error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (check_file(fd, path, status, error))
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

bool cli_input_read(int fd, const char *path, void *out, size_t size, uint64_t offset,
                    topo_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)out + done, size - done, (off_t)(offset + done));
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return topo_fail(error, TOPO_DATA_LOSS, "%s: cut short: it ends before byte %" PRIu64,
                             path, offset + size);
        else if (errno != EINTR)
            return topo_fail(error, TOPO_DATA_LOSS, "%s: %s", path, strerror(errno));
    }
    return true;
}
