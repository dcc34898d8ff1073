#include "base/mailbox.h"

bool topo_mailbox_deliver(topo_mailbox *mailbox) {
    topo_list batch;
    topo_list_init(&batch);
    uv_mutex_lock(&mailbox->lock);
    topo_list_splice(&batch, &mailbox->letters);
    uv_mutex_unlock(&mailbox->lock);

    bool any = !topo_list_empty(&batch);
    for (topo_list *link; (link = topo_list_pop(&batch));) {
        topo_letter *letter = TOPO_CONTAINER_OF(link, topo_letter, link);
        letter->deliver(letter);
    }
    return any;
}

static void on_wake(uv_async_t *wake) {
    topo_mailbox_deliver(TOPO_CONTAINER_OF(wake, topo_mailbox, wake));
}

static void on_closed(uv_handle_t *wake) {
    uv_mutex_destroy(&TOPO_CONTAINER_OF(wake, topo_mailbox, wake)->lock);
}

bool topo_mailbox_init(topo_mailbox *mailbox, uv_loop_t *loop, topo_error *error) {
    topo_list_init(&mailbox->letters);
    int status = uv_mutex_init(&mailbox->lock);
    if (status == 0) {
        status = uv_async_init(loop, &mailbox->wake, on_wake);
        if (status == 0)
            return true;
        uv_mutex_destroy(&mailbox->lock);
    }
    return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot make a mailbox: %s",
                     uv_strerror(status));
}

void topo_mailbox_post(topo_mailbox *mailbox, topo_letter *letter, topo_letter_fn deliver) {
    letter->deliver = deliver;
    uv_mutex_lock(&mailbox->lock);
    bool first = topo_list_empty(&mailbox->letters);
    topo_list_append(&mailbox->letters, &letter->link);
    /* Under the lock, because the letter may be the one that closes the mailbox. */
    if (first)
        uv_async_send(&mailbox->wake);
    uv_mutex_unlock(&mailbox->lock);
}

void topo_mailbox_close(topo_mailbox *mailbox) {
    while (topo_mailbox_deliver(mailbox))
        continue;
    uv_close((uv_handle_t *)&mailbox->wake, on_closed);
}
