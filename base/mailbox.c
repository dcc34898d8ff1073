/* A woken loop often takes the poster's core at once. So the poster rings without the lock, and not
 * with uv_async_send: before libuv 1.45, the loop spins until that has returned. */
#include "base/mailbox.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

bool topo_mailbox_deliver(topo_mailbox *mailbox) {
    topo_list batch;
    topo_list_init(&batch);
    uv_mutex_lock(&mailbox->lock);
    topo_list_splice(&batch, &mailbox->messages);
    uv_mutex_unlock(&mailbox->lock);

    bool any = !topo_list_empty(&batch);
    for (topo_list *link; (link = topo_list_pop(&batch));) {
        topo_message *message = TOPO_CONTAINER_OF(link, topo_message, link);
        message->deliver(message);
    }
    return any;
}

static void on_wake(uv_poll_t *wake, int status, int events) {
    (void)status, (void)events;
    topo_mailbox *mailbox = TOPO_CONTAINER_OF(wake, topo_mailbox, wake);
    eventfd_read(mailbox->fd, &(eventfd_t){0});
    topo_mailbox_deliver(mailbox);
}

static void on_closed(uv_handle_t *wake) {
    topo_mailbox *mailbox = TOPO_CONTAINER_OF(wake, topo_mailbox, wake);
    close(mailbox->fd);
    uv_mutex_destroy(&mailbox->lock);
}

/* Returns libuv's status. */
static int open_bell(topo_mailbox *mailbox, uv_loop_t *loop) {
    mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (mailbox->fd < 0)
        return uv_translate_sys_error(errno);
    int status = uv_poll_init(loop, &mailbox->wake, mailbox->fd);
    if (status == 0)
        uv_poll_start(&mailbox->wake, UV_READABLE, on_wake);
    else
        close(mailbox->fd);
    return status;
}

bool topo_mailbox_init(topo_mailbox *mailbox, uv_loop_t *loop, topo_error *error) {
    topo_list_init(&mailbox->messages);
    atomic_init(&mailbox->ringing, 0);
    int status = uv_mutex_init(&mailbox->lock);
    if (status == 0) {
        status = open_bell(mailbox, loop);
        if (status == 0)
            return true;
        uv_mutex_destroy(&mailbox->lock);
    }
    return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot make a mailbox: %s",
                     uv_strerror(status));
}

void topo_mailbox_post(topo_mailbox *mailbox, topo_message *message, topo_message_fn deliver) {
    message->deliver = deliver;
    uv_mutex_lock(&mailbox->lock);
    bool first = topo_list_empty(&mailbox->messages);
    topo_list_append(&mailbox->messages, &message->link);
    if (first)
        atomic_fetch_add(&mailbox->ringing, 1);
    uv_mutex_unlock(&mailbox->lock);
    if (first) {
        eventfd_write(mailbox->fd, 1);
        atomic_fetch_sub(&mailbox->ringing, 1);
    }
}

void topo_mailbox_close(topo_mailbox *mailbox) {
    while (topo_mailbox_deliver(mailbox))
        continue;
    /* The message that led here may have outrun its poster. */
    while (atomic_load(&mailbox->ringing))
        uv_sleep(1);
    uv_close((uv_handle_t *)&mailbox->wake, on_closed);
}
