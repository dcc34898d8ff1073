#include "client/lib/progress.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"
#include "topod/v1/progress.pb-c.h"

bool client_report_step(uint64_t step, topo_error *error) {
    const char *path = getenv("TOPOD_PROGRESS_SOCKET"), *worker = getenv("TOPOD_PROGRESS_WORKER");
    if (!path || !worker)
        return true;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    uint64_t index;
    if (snprintf(address.sun_path, sizeof address.sun_path, "%s", path) >=
            (int)sizeof address.sun_path ||
        !topo_parse_u64(worker, strlen(worker), &index) || index > UINT32_MAX)
        return topo_fail(
            error, TOPO_INVALID_ARGUMENT,
            "TOPOD_PROGRESS_SOCKET and TOPOD_PROGRESS_WORKER are not as exec set them");

    Topod__V1__ProgressSample sample = TOPOD__V1__PROGRESS_SAMPLE__INIT;
    sample.worker = (uint32_t)index;
    sample.news_case = TOPOD__V1__PROGRESS_SAMPLE__NEWS_STEP;
    sample.step = step;
    uint8_t bytes[32];
    size_t size = protobuf_c_message_pack(&sample.base, bytes);

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct timeval patience = {.tv_sec = 1};
    bool ok =
        (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
         TEMP_FAILURE_RETRY(sendto(fd, bytes, size, MSG_NOSIGNAL, (struct sockaddr *)&address,
                                   sizeof address)) >= 0) ||
        topo_fail(error, TOPO_UNAVAILABLE, "cannot tell topoctl exec at %s: %s", path,
                  strerror(errno));
    if (fd >= 0)
        close(fd);
    return ok;
}
