#include "server/membership/watch.h"

#include <stdlib.h>

#include "rpc/encode.h"
#include "server/membership/driver.h"

typedef struct srv_notice srv_notice;

typedef struct {
    topo_message message;
    srv_notice *notice;
    topo_map *boards;
} srv_delivery;

struct srv_notice {
    atomic_size_t references;
    uint64_t revision;
    uint64_t digest;
    topo_buf bytes; /* none for a job that is gone */
    char job[SRV_JOB_NAME_MAX + 1];
    srv_delivery deliveries[];
};

typedef struct {
    srv_notice *notice; /* NULL until the first has come */
    topo_list watchers;
    char job[];
} srv_board;

struct srv_watcher {
    topo_list link;
    rpc_call *call;
    srv_board *board;
    uint64_t least_revision; /* until the board has caught up; after that, a restore may go back */
    uint64_t digest;         /* of the state that the client has */
};

static void unref(srv_notice *notice) {
    if (!notice || atomic_fetch_sub(&notice->references, 1) > 1)
        return;
    topo_buf_fini(&notice->bytes);
    free(notice);
}

/* ---- On a worker loop ---- */

static srv_board *open_board(topo_map *boards, const char *job) {
    srv_board *board = topo_map_gets(boards, job);
    size_t size = strlen(job) + 1;
    if (board || !(board = calloc(1, sizeof *board + size)))
        return board;
    memcpy(board->job, job, size);
    topo_list_init(&board->watchers);
    if (topo_map_puts(boards, board->job, board))
        return board;
    free(board);
    return NULL;
}

static void free_board(srv_board *board) {
    unref(board->notice);
    free(board);
}

void srv_watch_boards_fini(topo_map *boards) {
    TOPO_MAP_FOREACH (entry, boards)
        free_board(entry->value);
    topo_map_fini(boards);
}

void srv_watcher_flush(srv_watcher *watcher) {
    const srv_notice *notice = watcher->board ? watcher->board->notice : NULL;
    if (!notice || notice->revision < watcher->least_revision)
        return;
    watcher->least_revision = 0;
    if (notice->digest != watcher->digest && rpc_call_has_room(watcher->call)) {
        watcher->digest = notice->digest;
        rpc_call_send_encoded(watcher->call, notice->bytes.data, notice->bytes.size);
    }
}

/* No watcher can be of a later job of this name, since this loop hears of that job afterwards. */
static void close_board(topo_map *boards, const char *job) {
    srv_board *board = topo_map_removes(boards, job);
    if (!board)
        return;
    topo_error error;
    topo_error_set(&error, TOPO_NOT_FOUND, "job %s was deleted", job);
    for (topo_list *link; (link = topo_list_pop(&board->watchers));) {
        srv_watcher *watcher = TOPO_CONTAINER_OF(link, srv_watcher, link);
        watcher->board = NULL;
        rpc_call_fail(watcher->call, &error);
    }
    free_board(board);
}

/* Without memory for a board there is no watcher, and one that comes has the notice posted again.
 */
static void pin(topo_map *boards, srv_notice *notice) {
    srv_board *board = open_board(boards, notice->job);
    if (!board)
        return;
    unref(board->notice);
    atomic_fetch_add(&notice->references, 1);
    board->notice = notice;
    TOPO_LIST_FOREACH (link, &board->watchers)
        srv_watcher_flush(TOPO_CONTAINER_OF(link, srv_watcher, link));
}

static void on_notice(topo_message *message) {
    srv_delivery *delivery = TOPO_CONTAINER_OF(message, srv_delivery, message);
    if (delivery->notice->bytes.size)
        pin(delivery->boards, delivery->notice);
    else
        close_board(delivery->boards, delivery->notice->job);
    unref(delivery->notice);
}

typedef struct {
    topo_message message;
    srv_membership *membership;
    char job[SRV_JOB_NAME_MAX + 1];
} srv_reminder;

static void remind(topo_message *message) {
    srv_reminder *reminder = TOPO_CONTAINER_OF(message, srv_reminder, message);
    srv_driver *driver = srv_driver_open(reminder->membership, reminder->job);
    if (driver) {
        srv_members_remind(driver->members);
        srv_driver_end(driver);
    }
    free(reminder);
}

/* For a board that is bare: the job has only just come or gone, or memory ran out at its notice. */
static bool ask_for_notice(srv_membership *membership, const char *job) {
    srv_reminder *reminder = calloc(1, sizeof *reminder);
    if (!reminder)
        return false;
    reminder->membership = membership;
    memcpy(reminder->job, job, strnlen(job, SRV_JOB_NAME_MAX));
    topo_mailbox_post(&membership->jobs->runtime->mailbox, &reminder->message, remind);
    return true;
}

void srv_watcher_start(srv_watcher *watcher, srv_membership *membership, srv_loop *loop,
                       const char *job, uint64_t revision) {
    srv_board *board = open_board(&membership->boards[loop->index], job);
    if (!board ||
        (!board->notice && topo_list_empty(&board->watchers) && !ask_for_notice(membership, job))) {
        rpc_call_finish(watcher->call, TOPO_UNAVAILABLE, "out of memory");
        return;
    }
    watcher->board = board;
    watcher->least_revision = revision;
    topo_list_append(&board->watchers, &watcher->link);
    srv_watcher_flush(watcher);
}

static bool parse_token(const char *token, uint64_t *digest) {
    *digest = strtoull(token, NULL, 16);
    return !*token ||
           (strspn(token, "0123456789abcdef") == SRV_TOKEN_SIZE - 1 && !token[SRV_TOKEN_SIZE - 1]);
}

srv_watcher *srv_watcher_new(rpc_call *call, const char *resume_token) {
    srv_watcher *watcher = TOPO_ARENA_NEW(rpc_call_arena(call), srv_watcher, 1);
    if (!watcher) {
        rpc_call_finish(call, TOPO_UNAVAILABLE, "out of memory");
        return NULL;
    }
    if (!parse_token(resume_token, &watcher->digest)) {
        rpc_call_finish(call, TOPO_INVALID_ARGUMENT,
                        "resume_token is not one that Watch gave; leave it out to start afresh");
        return NULL;
    }
    topo_list_init(&watcher->link);
    watcher->call = call;
    return watcher;
}

void srv_watcher_stop(srv_watcher *watcher) {
    topo_list_remove(&watcher->link);
}

/* ---- On the coordinator ---- */

bool srv_watch_announce(srv_membership *membership, const char *job, uint64_t revision,
                        uint64_t digest, const Topod__V1__WatchResponse *state) {
    srv_runtime *runtime = membership->jobs->runtime;
    srv_notice *notice = calloc(1, sizeof *notice + runtime->loop_count * sizeof(srv_delivery));
    if (!notice)
        return false;
    atomic_init(&notice->references, 1);
    notice->revision = revision;
    notice->digest = digest;
    memcpy(notice->job, job, strnlen(job, SRV_JOB_NAME_MAX));
    bool ok = !state || rpc_encode(&state->base, &notice->bytes);
    for (size_t i = 0; ok && i < runtime->loop_count; i++) {
        atomic_fetch_add(&notice->references, 1);
        notice->deliveries[i] = (srv_delivery){.notice = notice, .boards = &membership->boards[i]};
        topo_mailbox_post(&runtime->loops[i].mailbox, &notice->deliveries[i].message, on_notice);
    }
    unref(notice);
    return ok;
}
