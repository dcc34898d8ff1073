#include "server/app/notify.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

/* Returns 0, or an errno value. */
static int send_state(const char *path, const char *state) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t size = strlen(path);
    if (size >= sizeof address.sun_path)
        return ENAMETOOLONG;
    memcpy(address.sun_path, path, size);
    if (path[0] == '@') /* the abstract namespace */
        address.sun_path[0] = '\0';

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return errno;
    ssize_t sent = sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
                          (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size));
    int result = sent < 0 ? errno : 0;
    close(fd);
    return result;
}

static void notify(const char *state) {
    const char *path = getenv("NOTIFY_SOCKET");
    int failure = path && *path ? send_state(path, state) : 0;
    if (failure)
        topo_log(TOPO_LOG_WARNING, "cannot notify systemd at %s: %s", path, strerror(failure));
}

void srv_notify_ready(void) {
    notify("READY=1");
}

void srv_notify_reloading(void) {
    char state[64];
    snprintf(state, sizeof state, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64,
             topo_monotonic_ns() / 1000);
    notify(state);
}

void srv_notify_stopping(void) {
    notify("STOPPING=1");
}

void srv_notify_alive(void) {
    if (getenv("WATCHDOG_USEC"))
        notify("WATCHDOG=1");
}
