/* Linked into a topod, these stand in for the C library's. They fail while the file that
 * FAIL_FSYNC_IF names exists. */
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((visibility("default"))) int fsync(int fd) {
    const char *path = getenv("FAIL_FSYNC_IF");
    if (!path || access(path, F_OK) != 0)
        return (int)syscall(SYS_fsync, fd);
    errno = EIO;
    return -1;
}

__attribute__((visibility("default"))) int fdatasync(int fildes) {
    return fsync(fildes);
}
