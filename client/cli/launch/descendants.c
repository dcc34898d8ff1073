#include "client/cli/launch/descendants.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/buf.h"

typedef struct {
    pid_t id, parent;
} process;

static topo_buf spared_children;

static pid_t *find_spared(pid_t id) {
    pid_t *ids = (pid_t *)(void *)spared_children.data;
    for (size_t i = 0; i < spared_children.size / sizeof id; i++)
        if (ids[i] == id)
            return &ids[i];
    return NULL;
}

void cli_spare_child(pid_t id, bool spared) {
    pid_t *place = find_spared(spared ? 0 : id);
    if (place)
        *place = spared ? id : 0;
    else if (spared)
        topo_buf_append(&spared_children, &id, sizeof id);
}

bool cli_adopt_orphans(topo_error *error) {
    topo_buf_fini(&spared_children);
    signal(SIGCHLD, SIG_DFL);
    char self[32] = "";
    if (readlink("/proc/self", self, sizeof self - 1) < 0 || strtol(self, NULL, 10) != getpid())
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "exec needs this process's own /proc, to keep track of its workers");
    return prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 ||
           topo_fail(error, TOPO_FAILED_PRECONDITION, "cannot adopt the workers' children: %s",
                     strerror(errno));
}

/* 0 if it has gone. */
static pid_t parent_of(pid_t id) {
    char path[64], stat[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", (int)id);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, stat, sizeof stat - 1);
    close(fd);
    /* "ID (NAME) STATE PARENT ...", where NAME may hold anything. */
    const char *end = size > 0 ? strrchr(stat, ')') : NULL;
    return end && strlen(end) > 4 ? (pid_t)strtol(end + 4, NULL, 10) : 0;
}

static void list_processes(topo_buf *list) {
    DIR *folder = opendir("/proc");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            topo_buf_append(list, &(process){id, parent_of(id)}, sizeof(process));
    }
    closedir(folder);
}

size_t cli_signal_descendants(int signal_number) {
    topo_buf list = {0};
    list_processes(&list);
    process *all = (process *)(void *)list.data;
    size_t count = list.size / sizeof *all, found = 0, signalled = 0;

    /* Breadth first: those found move to the front, which is the queue. */
    pid_t parent = getpid();
    for (size_t next = 0;; parent = all[next++].id) {
        for (size_t i = found; i < count; i++) {
            if (all[i].parent != parent || find_spared(all[i].id))
                continue;
            process child = all[i];
            all[i] = all[found];
            all[found++] = child;
            signalled += kill(child.id, signal_number) == 0;
        }
        if (next == found)
            break;
    }
    topo_buf_fini(&list);
    return signalled;
}

/* Returns whether a child is left. */
static bool reap(void) {
    pid_t id;
    while ((id = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return id == 0;
}

void cli_kill_descendants(void) {
    /* A scan can miss a process that is changing parent, but one that is another user's, and so
     * out of reach, must not be waited for. */
    for (int fruitless = 0; fruitless < 3 && reap();) {
        fruitless = cli_signal_descendants(SIGKILL) > 0 ? 0 : fruitless + 1;
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    }
}
