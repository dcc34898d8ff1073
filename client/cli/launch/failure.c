#include "client/cli/launch/failure.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/text.h"

#define ERROR_FILE_MAX (1 << 20)
#define STDERR_LINES 3
/* A worker that runs on for longer after an exception has got over it. */
#define DYING_MS 30000

/* What gloo, NCCL, PyTorch's store and JAX say on a rank whose peer has died or never came. */
static const char *const signs_of_lost_peers[] = {
    "Connection closed by peer",
    "Connection reset by peer",
    "Connection was likely closed",
    "Broken pipe",
    "Timed out waiting",
    "DistStoreError",
    "ncclRemoteError",
    "remote process exited",
    "collective operation timeout",
    "NCCL communicator was aborted",
    "another task died",
};

static bool has_lost_peers(const char *text, size_t size) {
    for (size_t i = 0; i < TOPO_COUNT(signs_of_lost_peers); i++)
        if (memmem(text, size, signs_of_lost_peers[i], strlen(signs_of_lost_peers[i])))
            return true;
    return false;
}

/* Where the last `count` lines that are not blank start. */
static const char *last_lines(const topo_buf *text, size_t count) {
    const char *start = topo_buf_text(text), *at = start + text->size;
    while (count-- > 0) {
        while (at > start && (unsigned char)at[-1] <= ' ')
            at--;
        while (at > start && at[-1] != '\n' && at[-1] != '\r')
            at--;
    }
    return at;
}

static void append_cut(topo_buf *out, const char *text, size_t size, size_t most) {
    topo_buf copy = {0};
    topo_buf_append(&copy, text, size);
    size_t limit = out->size + most;
    topo_append_printable(out, topo_buf_text(&copy));
    if (out->size > limit) {
        topo_buf_truncate(out, topo_utf8_trim(out->data, limit - 3));
        topo_buf_puts(out, "...");
    }
    topo_buf_fini(&copy);
}

int cli_exit_code(int status) {
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void cli_describe_end(cli_failure *failure, const char *who, int status, const topo_buf *text,
                      size_t lines) {
    topo_buf cause = {0};
    if (status == CLI_STILL_RUNNING)
        topo_buf_printf(&cause, "%s failed", who);
    else if (WIFSIGNALED(status))
        topo_buf_printf(&cause, "%s was killed by signal %d (%s)", who, WTERMSIG(status),
                        strsignal(WTERMSIG(status)));
    else
        topo_buf_printf(&cause, "%s exited with code %d", who, WEXITSTATUS(status));

    const char *separator = ": ", *end = topo_buf_text(text) + text->size;
    for (const char *at = last_lines(text, lines); lines > 0 && at < end;) {
        if ((unsigned char)*at <= ' ') {
            at++;
            continue;
        }
        size_t size = strcspn(at, "\r\n");
        topo_buf_puts(&cause, separator);
        append_cut(&cause, at, size, (CLI_CAUSE_MAX - cause.size) / lines--);
        separator = " | ";
        at += size;
    }
    snprintf(failure->cause, sizeof failure->cause, "%s", topo_buf_text(&cause));
    failure->exit_code = status == CLI_STILL_RUNNING ? 1 : cli_exit_code(status);
    topo_buf_fini(&cause);
}

/* PyTorch's @record writes {"message": {"message": TEXT}}, and other programs {"message": TEXT}.
 * The time in it has only seconds, so the file's own is used. */
static bool read_exception(const char *path, topo_buf *out, int64_t *unix_ms) {
    struct stat about;
    if (!path || stat(path, &about) != 0 || !S_ISREG(about.st_mode) ||
        about.st_size > ERROR_FILE_MAX)
        return false;
    json_t *file = json_load_file(path, 0, NULL), *message = json_object_get(file, "message");
    const char *text =
        json_string_value(json_is_object(message) ? json_object_get(message, "message") : message);
    for (; text && *text; text++)
        topo_buf_putc(out, *text == '\n' || *text == '\r' ? ' ' : *text);
    json_decref(file);
    if (out->size > 0)
        *unix_ms = about.st_mtim.tv_sec * 1000 + about.st_mtim.tv_nsec / 1000000;
    return out->size > 0;
}

bool cli_find_failure(cli_failure *failure, uint32_t rank, int status, const char *error_file,
                      const topo_buf *stderr_tail) {
    int64_t now = topo_unix_ms();
    *failure = (cli_failure){.rank = rank, .unix_ms = now};
    topo_buf exception = {0};
    bool raised = read_exception(error_file, &exception, &failure->unix_ms);
    const topo_buf *words = raised ? &exception : stderr_tail;
    char who[32];
    snprintf(who, sizeof who, "rank %u", rank);
    cli_describe_end(failure, who, status, words, raised ? 1 : STDERR_LINES);

    /* NCCL's watchdog and JAX give their reason, then a long stack, and abort. Other signals, such
     * as the kernel's when memory runs out, owe nothing to what was printed before. */
    bool signalled = status != CLI_STILL_RUNNING && WIFSIGNALED(status);
    bool aborted = signalled && WTERMSIG(status) == SIGABRT;
    const char *start = last_lines(words, aborted ? words->size : STDERR_LINES);
    failure->secondary =
        (raised || aborted || !signalled) &&
        has_lost_peers(start, words->size - (size_t)(start - topo_buf_text(words)));
    topo_buf_fini(&exception);
    return status != CLI_STILL_RUNNING || (raised && now - failure->unix_ms < DYING_MS);
}

bool cli_failure_precedes(const cli_failure *a, const cli_failure *b) {
    return a->secondary != b->secondary ? b->secondary : a->unix_ms < b->unix_ms;
}
