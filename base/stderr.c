#include "base/stderr.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/macros.h"

#define FLUSH_SECONDS 2

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static void (*report_drops)(uint64_t count);

/* Only appended to while the thread writes from its front, so that takes no lock. */
static char bytes[1 << 20];
static struct queue {
    size_t size;
    uint64_t dropped, reported;
    bool has_thread, busy;
} queue;

static void write_all(const char *text, size_t size) {
    while (size > 0) {
        ssize_t written = write(STDERR_FILENO, text, size);
        if (written >= 0) {
            text += written;
            size -= (size_t)written;
        } else if (errno == EAGAIN) { /* another process has made it non-blocking */
            poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return;
        }
    }
}

/* These two let go of the lock meanwhile. */
static void write_front(void) {
    size_t size = TOPO_MIN(queue.size, (size_t)PIPE_BUF);
    const char *last = memrchr(bytes, '\n', size);
    if (last)
        size = (size_t)(last - bytes) + 1;
    pthread_mutex_unlock(&lock);
    write_all(bytes, size);
    pthread_mutex_lock(&lock);
    queue.size -= size;
    memmove(bytes, bytes + size, queue.size);
}

static void tell_of_drops(void) {
    void (*tell)(uint64_t) = report_drops;
    uint64_t count = queue.dropped - queue.reported;
    queue.reported = queue.dropped;
    pthread_mutex_unlock(&lock);
    if (tell)
        tell(count);
    pthread_mutex_lock(&lock);
}

static void *drain(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) {
        if (queue.size > 0) {
            write_front();
        } else if (queue.reported < queue.dropped) {
            tell_of_drops();
        } else {
            queue.busy = false;
            pthread_cond_broadcast(&changed);
            pthread_cond_wait(&changed, &lock);
        }
    }
    return unused;
}

static void forget_parent(void) {
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&changed, NULL);
    queue = (struct queue){0};
}

static void register_hooks(void) {
    pthread_atfork(NULL, NULL, forget_parent);
    atexit(topo_stderr_flush);
}

static bool start_thread(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, drain, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

void topo_stderr_write(const char *line, size_t size) {
    struct stat status;
    if (fstat(STDERR_FILENO, &status) != 0 || S_ISREG(status.st_mode)) {
        write_all(line, size);
        return;
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_hooks);

    pthread_mutex_lock(&lock);
    if (size <= sizeof bytes - queue.size) {
        memcpy(bytes + queue.size, line, size);
        queue.size += size;
    } else {
        queue.dropped++;
    }
    queue.busy = true;
    queue.has_thread = queue.has_thread || start_thread();
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void topo_stderr_on_drops(void (*report)(uint64_t count)) {
    pthread_mutex_lock(&lock);
    report_drops = report;
    pthread_mutex_unlock(&lock);
}

uint64_t topo_stderr_dropped(void) {
    pthread_mutex_lock(&lock);
    uint64_t dropped = queue.dropped;
    pthread_mutex_unlock(&lock);
    return dropped;
}

void topo_stderr_flush(void) {
    /* Not the monotonic clock: the sanitizers do not know pthread_cond_clockwait. */
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += FLUSH_SECONDS;
    pthread_mutex_lock(&lock);
    while (queue.busy && pthread_cond_timedwait(&changed, &lock, &deadline) == 0)
        continue;
    pthread_mutex_unlock(&lock);
}
