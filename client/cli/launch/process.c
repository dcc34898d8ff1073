#include "client/cli/launch/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define KEEPER_NAME "topod-keeper"

void cli_become_keeper(void) {
    setsid();
    prctl(PR_SET_NAME, KEEPER_NAME);
    /* The words of a command line lie end to end. The workers' own stay, so that `pkill -f` reaches
     * the keeper when it reaches them, and not when it is aimed at exec alone. */
    char *line = program_invocation_name, *end = line;
    while (strcmp(end, "--") != 0)
        end += strlen(end) + 1;
    snprintf(line, (size_t)(end - line), "%-*s", (int)(end - line), KEEPER_NAME);
}

pid_t cli_spawn(const cli_process *process) {
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    /* So that a script's `kill 0` reaches no other rank. */
    setpgid(0, 0);
    /* A shell starts a background job with these ignored, and passing them on would do nothing. */
    signal(SIGINT, SIG_DFL);
    signal(SIGQUIT, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    if (!process->blocks_signals)
        sigprocmask(SIG_SETMASK, &none, NULL);

    bool ok = (!process->out || dup2(process->out, STDOUT_FILENO) >= 0) &&
              (!process->err || dup2(process->err, STDERR_FILENO) >= 0);
    const topo_buf *variables = &process->variables;
    for (size_t at = 0; ok && at < variables->size; at += strlen(variables->data + at) + 1)
        ok = putenv(variables->data + at) == 0;
    if (ok)
        execvp(process->argv[0], process->argv);
    int cause = errno;
    dprintf(STDERR_FILENO, "topoctl: cannot run %s: %s\n", process->argv[0], strerror(cause));
    _exit(cause == ENOENT ? 127 : 126);
}

void cli_close_private_descriptors(int kept) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != kept && fd != dirfd(folder) &&
            (fcntl(fd, F_GETFD) & FD_CLOEXEC))
            close(fd);
    }
    closedir(folder);
}
