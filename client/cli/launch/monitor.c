#include "client/cli/launch/monitor.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/cli/launch/progress/reporter_files.h"
#include "client/cli/launch/progress/stacks.h"
#include "client/cli/launch/progress/tracker.h"
#include "client/cli/support/alloc.h"

/* So that a worker that floods the socket holds up nothing else. */
#define SAMPLES_A_TURN 256
/* Workers get this long, or the time-out, to start before their silence is worth a line. */
#define START_MS 30000

struct cli_monitor {
    cli_tracker *tracker;
    cli_board *board;
    topo_arena arena;
    const char *python_folder;
    struct sockaddr_un address;
    int poll_fd, socket_fd, timer_fd;
    uint64_t timeout_ms, start_ms;
    uint32_t *ranks; /* in the job */
    cli_stack *stacks;
    size_t count;
    bool heard, told_off, told_invalid, frozen;
};

static bool write_file(cli_monitor *self, const char *name, const void *bytes, size_t size) {
    FILE *file = fopen(cli_arena_printf(&self->arena, "%s/%s", self->python_folder, name), "we");
    bool written = file && fwrite(bytes, 1, size, file) == size;
    return file && fclose(file) == 0 && written;
}

static bool listen_at(cli_monitor *self, const char *folder) {
    char *path = self->address.sun_path;
    if (snprintf(path, sizeof self->address.sun_path, "%s/progress", folder) >=
        (int)sizeof self->address.sun_path) {
        errno = ENAMETOOLONG;
        return false;
    }
    struct timespec tick = {.tv_nsec = CLI_TRACKER_TICK_MS * 1000000L};
    struct epoll_event readable = {.events = EPOLLIN};
    return bind(self->socket_fd, (struct sockaddr *)&self->address, sizeof self->address) == 0 &&
           setsockopt(self->socket_fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
           timerfd_settime(self->timer_fd, 0, &(struct itimerspec){tick, tick}, NULL) == 0 &&
           epoll_ctl(self->poll_fd, EPOLL_CTL_ADD, self->socket_fd, &readable) == 0 &&
           epoll_ctl(self->poll_fd, EPOLL_CTL_ADD, self->timer_fd, &readable) == 0;
}

cli_monitor *cli_monitor_new(const char *folder, const cli_watched *workers, size_t count,
                             uint64_t timeout_ms, cli_board *board, topo_error *error) {
    cli_monitor *self = cli_need(malloc(sizeof *self));
    uint64_t now = topo_monotonic_ms();
    *self = (cli_monitor){
        .board = board,
        .address.sun_family = AF_UNIX,
        .poll_fd = epoll_create1(EPOLL_CLOEXEC),
        .socket_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
        .timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
        .timeout_ms = timeout_ms,
        .start_ms = now,
        .count = count,
    };
    self->python_folder = cli_arena_printf(&self->arena, "%s/python", folder);
    self->stacks = CLI_ARENA_NEW(&self->arena, cli_stack, count);
    self->ranks = CLI_ARENA_NEW(&self->arena, uint32_t, count);
    uint32_t *world_ranks = CLI_ARENA_NEW(&self->arena, uint32_t, count);
    for (size_t i = 0; i < count; i++) {
        self->stacks[i].path = cli_arena_printf(&self->arena, "%s/stack-%zu", folder, i);
        self->ranks[i] = workers[i].rank;
        world_ranks[i] = workers[i].world_rank;
    }
    self->tracker = cli_tracker_new(world_ranks, count, timeout_ms, now);
    if (listen_at(self, folder) && mkdir(self->python_folder, 0700) == 0 &&
        write_file(self, "sitecustomize.py", sitecustomize_py, sizeof sitecustomize_py) &&
        write_file(self, "topod_reporter.py", topod_reporter_py, sizeof topod_reporter_py))
        return self;
    topo_error_set(error, TOPO_FAILED_PRECONDITION,
                   "--hang-timeout cannot use %s: %s; set TMPDIR to another folder", folder,
                   strerror(errno));
    cli_monitor_free(self);
    return NULL;
}

void cli_monitor_free(cli_monitor *self) {
    if (!self)
        return;
    for (size_t i = 0; i < self->count; i++)
        topo_buf_fini(&self->stacks[i].text);
    close(self->poll_fd);
    close(self->socket_fd);
    close(self->timer_fd);
    cli_tracker_free(self->tracker);
    topo_arena_fini(&self->arena);
    free(self);
}

void cli_monitor_append_variables(const cli_monitor *self, size_t index, topo_buf *out) {
    const char *path = getenv("PYTHONPATH");
    /* An empty entry would stand for the working folder. */
    topo_buf_printf(out, "PYTHONPATH=%s%s%s%c", self->python_folder, path && *path ? ":" : "",
                    path ? path : "", '\0');
    topo_buf_printf(out, "TOPOD_PROGRESS_SOCKET=%s%c", self->address.sun_path, '\0');
    topo_buf_printf(out, "TOPOD_PROGRESS_WORKER=%zu%c", index, '\0');
    topo_buf_printf(out, "TOPOD_PROGRESS_TIMEOUT_MS=%" PRIu64 "%c", self->timeout_ms, '\0');
    topo_buf_printf(out, "TOPOD_STACK_FILE=%s%c", self->stacks[index].path, '\0');
}

int cli_monitor_fd(const cli_monitor *self) {
    return self->poll_fd;
}

static void note_sender(cli_monitor *self, const Topod__V1__ProgressSample *sample, pid_t pid) {
    /* Its children, such as data loaders, say that they are there too. */
    cli_stack *stack = &self->stacks[sample->worker];
    bool has_news = sample->news_case != TOPOD__V1__PROGRESS_SAMPLE__NEWS__NOT_SET;
    if (sample->news_case == TOPOD__V1__PROGRESS_SAMPLE__NEWS_HEARTBEAT || stack->pid == 0 ||
        kill(stack->pid, 0) != 0)
        stack->pid = pid;
    if (sample->news_case == TOPOD__V1__PROGRESS_SAMPLE__NEWS_UNWATCHABLE && !self->told_off) {
        cli_board_say(self->board, "hang detection is off: %.200s", sample->unwatchable);
        self->told_off = true;
    }
    self->heard |= has_news;
}

/* False if there was none. */
static bool receive(cli_monitor *self) {
    char bytes[TOPO_MAX_PROGRESS + 1];
    /* There is room for the sender alone, so the kernel closes any descriptors that are passed. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t size = recvmsg(self->socket_fd, &message, 0);
    if (size < 0 || self->frozen)
        return size >= 0;
    struct ucred sender;
    memcpy(&sender, CMSG_DATA((struct cmsghdr *)(void *)control), sizeof sender);
    topo_arena arena = {0};
    topo_error error;
    const Topod__V1__ProgressSample *sample =
        cli_tracker_take(self->tracker, bytes, (size_t)size, topo_monotonic_ms(), &arena, &error);
    if (sample) {
        note_sender(self, sample, sender.pid);
    } else if (!self->told_invalid) {
        cli_board_say(self->board, "ignoring a worker's report of progress: %s", error.message);
        self->told_invalid = true;
    }
    topo_arena_fini(&arena);
    return true;
}

bool cli_monitor_next(cli_monitor *self) {
    for (int i = 0; i < SAMPLES_A_TURN && receive(self);)
        i++;
    uint64_t ticks, now = topo_monotonic_ms();
    if (read(self->timer_fd, &ticks, sizeof ticks) < 0 || self->frozen)
        return false;
    if (!self->heard && now - self->start_ms >= TOPO_MAX(self->timeout_ms, START_MS)) {
        cli_board_say(self->board,
                      "hang detection is off until a worker reports progress, or starts "
                      "torch.distributed with the PYTHONPATH that it was given");
        self->heard = true;
    }
    return cli_tracker_tick(self->tracker, now);
}

void cli_monitor_exited(cli_monitor *self, size_t index) {
    if (self->frozen)
        return;
    /* What it sent last comes first. */
    for (int i = 0; i < SAMPLES_A_TURN && receive(self);)
        i++;
    cli_tracker_exited(self->tracker, index);
}

Topod__V1__Progress *cli_monitor_progress(cli_monitor *self) {
    return cli_tracker_progress(self->tracker);
}

void cli_monitor_freeze(cli_monitor *self) {
    if (self->frozen)
        return;
    self->frozen = true;
    cli_stack **stalled = CLI_ARENA_NEW(&self->arena, cli_stack *, self->count);
    size_t count = 0;
    for (size_t i = 0; i < self->count; i++)
        if (cli_tracker_is_stalled(self->tracker, i))
            stalled[count++] = &self->stacks[i];
    cli_stacks_collect(stalled, count);
}

static void show_stack(cli_monitor *self, cli_stack *stack, uint32_t rank) {
    cli_monitor_freeze(self);
    if (stack->text.size == 0)
        cli_stacks_collect(&stack, 1);
    if (stack->text.size > 0)
        cli_board_say(self->board, "the stack of rank %u:", rank);
    /* A blank line parts the threads. The reporter's is no part of the program. */
    for (char *thread = stack->text.data, *end; thread; thread = end ? end + 2 : NULL) {
        if ((end = strstr(thread, "\n\n")))
            *end = '\0';
        if (strstr(thread, "/topod_reporter.py\""))
            continue;
        for (char *line; (line = strsep(&thread, "\n")) && *line;)
            cli_board_say(self->board, "  %s", line);
    }
    topo_buf_fini(&stack->text);
    stack->pid = 0;
}

void cli_monitor_show_stack(cli_monitor *self, uint32_t rank) {
    for (size_t i = 0; i < self->count; i++)
        if (self->ranks[i] == rank)
            show_stack(self, &self->stacks[i], rank);
}
