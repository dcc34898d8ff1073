#include "client/cli/launch/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "client/cli/launch/board.h"
#include "client/cli/support/alloc.h"

/* A longer line is broken, so that memory is bounded. */
#define LINE_LIMIT ((size_t)16 << 20)
/* A progress bar redraws one line for ever. Its state is passed on as a line this often. */
#define REDRAW_MS 1000

struct cli_relay {
    int from, to, log;
    char *tag, *log_path;
    pthread_mutex_t *writing;
    /* Under `reading`: */
    topo_buf unread, tail;
    int users;
};

static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;
static size_t relay_count; /* under `reading` */

/* One lock for each file that is written to, since a long line takes several writes. */
static pthread_mutex_t *lock_of(int to) {
    static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    struct stat out, other;
    return &locks[fstat(STDOUT_FILENO, &out) == 0 && fstat(to, &other) == 0 &&
                  out.st_dev == other.st_dev && out.st_ino == other.st_ino];
}

/* Empties the pipe into `unread`, and returns how much was in it. Under `reading`. */
static size_t pull(cli_relay *relay) {
    int size = 0;
    if (ioctl(relay->from, FIONREAD, &size) != 0 || size <= 0)
        return 0;
    size_t before = relay->unread.size;
    char *bytes = cli_need(topo_buf_extend(&relay->unread, (size_t)size));
    ssize_t got = read(relay->from, bytes, (size_t)size);
    size_t count = got > 0 ? (size_t)got : 0, kept = TOPO_MIN(count, (size_t)CLI_RELAY_TAIL);
    topo_buf_truncate(&relay->unread, before + count);
    topo_buf_append(&relay->tail, bytes + count - kept, kept);
    if (relay->tail.size > CLI_RELAY_TAIL)
        topo_buf_consume(&relay->tail, relay->tail.size - CLI_RELAY_TAIL);
    return count;
}

static bool write_all(int fd, const char *bytes, size_t size) {
    while (size > 0) {
        ssize_t written = write(fd, bytes, size);
        if (written >= 0) {
            bytes += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) { /* another process has made it non-blocking */
            poll(&(struct pollfd){fd, POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

static void give_up_log(cli_relay *relay) {
    cli_say("warning: cannot write %s: %s", relay->log_path, strerror(errno));
    if (relay->log >= 0)
        close(relay->log);
    relay->log = -1;
}

/* `lines` ends in a newline. A pipe mixes no write of up to PIPE_BUF bytes with another. */
static void pass_on(cli_relay *relay, const char *lines, size_t size) {
    if (relay->log >= 0 && !write_all(relay->log, lines, size))
        give_up_log(relay);
    topo_buf batch = {0};
    pthread_mutex_lock(relay->writing);
    for (const char *end = lines + size, *next; lines < end; lines = next) {
        next = (const char *)rawmemchr(lines, '\n') + 1;
        if (batch.size + strlen(relay->tag) + (size_t)(next - lines) > PIPE_BUF) {
            write_all(relay->to, batch.data, batch.size);
            topo_buf_truncate(&batch, 0);
        }
        topo_buf_puts(&batch, relay->tag);
        topo_buf_append(&batch, lines, (size_t)(next - lines));
    }
    write_all(relay->to, batch.data, batch.size);
    pthread_mutex_unlock(relay->writing);
    topo_buf_fini(&batch);
}

/* Adds to `text` what comes within a while. False if no more will. */
static bool receive(cli_relay *relay, topo_buf *text) {
    struct pollfd wait = {relay->from, POLLIN};
    poll(&wait, 1, REDRAW_MS);
    pthread_mutex_lock(&reading);
    bool open = pull(relay) > 0 || (!(wait.revents & POLLHUP) && relay->users > 1);
    topo_buf_append(text, relay->unread.data, relay->unread.size);
    topo_buf_truncate(&relay->unread, 0);
    pthread_mutex_unlock(&reading);
    return open;
}

static void *run(void *user) {
    cli_relay *relay = user;
    if (relay->log_path &&
        (relay->log = open(relay->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) < 0)
        give_up_log(relay);
    topo_buf text = {0};
    uint64_t passed_ms = topo_monotonic_ms();
    for (bool open = true; open;) {
        size_t before = text.size;
        open = receive(relay, &text);
        if (text.size == 0)
            continue;
        bool redrawn = topo_monotonic_ms() - passed_ms >= REDRAW_MS &&
                       !memchr(text.data, '\n', text.size) &&
                       memchr(text.data, '\r', text.size - 1);
        if (text.data[text.size - 1] != '\n' && (!open || redrawn || before >= LINE_LIMIT))
            topo_buf_putc(&text, '\n');
        const char *last = memrchr(text.data + before, '\n', text.size - before);
        if (last) {
            size_t size = (size_t)(last + 1 - text.data);
            pass_on(relay, text.data, size);
            topo_buf_consume(&text, size);
            passed_ms = topo_monotonic_ms();
        }
    }
    topo_buf_fini(&text);
    cli_relay_release(relay);
    return NULL;
}

cli_relay *cli_relay_new(int to, const char *tag, const char *log_path, int *input,
                         topo_error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "cannot make a pipe: %s", strerror(errno));
        return NULL;
    }
    cli_relay *relay = cli_need(malloc(sizeof *relay));
    *relay = (cli_relay){.from = ends[0],
                         .to = to,
                         .log = -1,
                         .tag = cli_need(strdup(tag)),
                         .log_path = log_path ? cli_need(strdup(log_path)) : NULL,
                         .writing = lock_of(to),
                         .users = 2};
    pthread_mutex_lock(&reading);
    relay_count++;
    pthread_mutex_unlock(&reading);

    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int status = pthread_create(&thread, NULL, run, relay);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (status == 0) {
        pthread_detach(thread);
        *input = ends[1];
        return relay;
    }
    topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "cannot start a thread: %s", strerror(status));
    close(ends[1]);
    relay->users = 1;
    cli_relay_release(relay);
    return NULL;
}

void cli_relay_tail(cli_relay *relay, topo_buf *out) {
    pthread_mutex_lock(&reading);
    pull(relay);
    topo_buf_append(out, relay->tail.data, relay->tail.size);
    pthread_mutex_unlock(&reading);
}

void cli_relay_release(cli_relay *relay) {
    pthread_mutex_lock(&reading);
    if (relay && --relay->users == 0) {
        close(relay->from);
        if (relay->log >= 0)
            close(relay->log);
        topo_buf_fini(&relay->unread);
        topo_buf_fini(&relay->tail);
        free(relay->tag);
        free(relay->log_path);
        free(relay);
        relay_count--;
    }
    pthread_mutex_unlock(&reading);
}

void cli_relays_wait(void) {
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    /* At first, a signal may be an echo of the one that stopped the workers. */
    for (uint64_t patient_until_ms = topo_monotonic_ms() + REDRAW_MS;;) {
        pthread_mutex_lock(&reading);
        size_t left = relay_count;
        pthread_mutex_unlock(&reading);
        if (left == 0 || (sigtimedwait(&stops, NULL, &(struct timespec){.tv_nsec = 10000000}) > 0 &&
                          topo_monotonic_ms() >= patient_until_ms))
            return;
    }
}
