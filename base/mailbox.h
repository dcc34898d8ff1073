/* A mailbox: how any thread has a function run on one libuv loop.
 *
 * A letter is embedded in what it is about, so posting allocates nothing and cannot fail. Letters
 * are delivered in the order in which they were posted, in batches.
 */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "base/error.h"
#include "base/list.h"

typedef struct topo_letter topo_letter;

/* Runs on the mailbox's loop. It may free the letter, or post it again. */
typedef void (*topo_letter_fn)(topo_letter *letter);

struct topo_letter {
    topo_list link;
    topo_letter_fn deliver;
};

typedef struct {
    uv_poll_t wake;
    int fd;              /* an eventfd */
    atomic_uint ringing; /* posters that have left the lock, and still need `fd` */
    uv_mutex_t lock;
    topo_list letters;
} topo_mailbox;

/* Call it on the loop's thread, or before that runs. An open mailbox keeps the loop alive. */
TOPO_MUST_USE bool topo_mailbox_init(topo_mailbox *mailbox, uv_loop_t *loop, topo_error *error);

/* From any thread. The letter is the mailbox's until `deliver` is called. */
void topo_mailbox_post(topo_mailbox *mailbox, topo_letter *letter, topo_letter_fn deliver);

/* On the loop's thread: delivers what is there now, and returns whether there was anything. A
 * running loop does this by itself. */
bool topo_mailbox_deliver(topo_mailbox *mailbox);

/* On the loop's thread, once no other thread will post: delivers what is left and closes. The
 * memory must last until the loop has run its close callbacks. */
void topo_mailbox_close(topo_mailbox *mailbox);
