/* A mailbox: how any thread has a function run on one libuv loop.
 *
 * A message is embedded in what it is about, so posting allocates nothing and cannot fail. Messages
 * are delivered in the order in which they were posted, in batches.
 */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "base/error.h"
#include "base/list.h"

typedef struct topo_message topo_message;

/* Runs on the mailbox's loop. It may free the message, or post it again. */
typedef void (*topo_message_fn)(topo_message *message);

struct topo_message {
    topo_list link;
    topo_message_fn deliver;
};

typedef struct {
    uv_poll_t wake;
    int fd;              /* an eventfd */
    atomic_uint ringing; /* posters that have left the lock, and still need `fd` */
    uv_mutex_t lock;
    topo_list messages;
} topo_mailbox;

/* Call it on the loop's thread, or before that runs. An open mailbox keeps the loop alive. */
TOPO_MUST_USE bool topo_mailbox_init(topo_mailbox *mailbox, uv_loop_t *loop, topo_error *error);

/* From any thread. The message is the mailbox's until `deliver` is called. */
void topo_mailbox_post(topo_mailbox *mailbox, topo_message *message, topo_message_fn deliver);

/* On the loop's thread: delivers what is there now, and returns whether there was anything. A
 * running loop does this by itself. */
bool topo_mailbox_deliver(topo_mailbox *mailbox);

/* On the loop's thread, once no other thread will post: delivers what is left and closes. The
 * memory must last until the loop has run its close callbacks. */
void topo_mailbox_close(topo_mailbox *mailbox);
