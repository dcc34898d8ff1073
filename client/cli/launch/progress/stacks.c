#include "client/cli/launch/progress/stacks.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

/* As in sitecustomize.py: a real-time signal, far from those that libraries take. */
#define STACK_SIGNAL 61
#define STACK_MAX 32768
#define POLL_MS 25
#define PATIENCE_MS 2000

/* The signal would kill any other process. */
static bool has_handler(pid_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    topo_buf status = {0};
    const char *caught = topo_read_file(path, 65536, &status, NULL)
                             ? strstr(topo_buf_text(&status), "\nSigCgt:")
                             : NULL;
    bool has = caught && strtoull(strchr(caught, ':') + 1, NULL, 16) >> (STACK_SIGNAL - 1) & 1;
    topo_buf_fini(&status);
    return has;
}

/* Returns whether it has written something, and no more since the last time. */
static bool read_stack(cli_stack *stack) {
    static char bytes[STACK_MAX];
    int fd = open(stack->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, bytes, sizeof bytes);
    if (fd >= 0)
        close(fd);
    if (size <= (ssize_t)stack->text.size)
        return stack->text.size > 0;
    topo_buf_truncate(&stack->text, 0);
    topo_buf_append(&stack->text, bytes, (size_t)size);
    return false;
}

void cli_stacks_collect(cli_stack *const *stacks, size_t count) {
    bool complete = true;
    for (size_t i = 0; i < count; i++) {
        pid_t pid = stacks[i]->pid;
        if (pid > 0 && has_handler(pid) && kill(pid, STACK_SIGNAL) == 0) {
            kill(pid, SIGCONT);
            complete = false;
        } else {
            stacks[i]->pid = 0;
        }
    }
    for (int waited_ms = 0; !complete && waited_ms < PATIENCE_MS; waited_ms += POLL_MS) {
        poll(NULL, 0, POLL_MS);
        complete = true;
        for (size_t i = 0; i < count; i++)
            complete &= stacks[i]->pid == 0 || read_stack(stacks[i]);
    }
}
