#include <sys/eventfd.h>
#include <unistd.h>

#include "base/mailbox.h"
#include "tests/unit/test.h"

enum {
    SENDERS = 4,
    MESSAGES = 5000
};

typedef struct sender sender;

typedef struct {
    topo_message message;
    sender *from;
} note;

struct sender {
    uv_thread_t thread;
    note notes[MESSAGES];
    size_t received;
};

static topo_mailbox mailbox;
static size_t outstanding = (size_t)SENDERS * MESSAGES;

static void receive(topo_message *message) {
    note *got = TOPO_CONTAINER_OF(message, note, message);
    assert_ptr_equal(got, &got->from->notes[got->from->received++]);
    if (--outstanding == 0)
        topo_mailbox_close(&mailbox);
}

static void send_all(void *arg) {
    sender *self = arg;
    for (size_t i = 0; i < MESSAGES; i++) {
        self->notes[i].from = self;
        topo_mailbox_post(&mailbox, &self->notes[i].message, receive);
    }
}

TEST(each_senders_messages_arrive_once_and_in_order) {
    static sender senders[SENDERS];
    uv_loop_t loop;
    assert_int_equal(uv_loop_init(&loop), 0);
    assert_true(topo_mailbox_init(&mailbox, &loop, NULL));
    for (size_t i = 0; i < SENDERS; i++)
        assert_int_equal(uv_thread_create(&senders[i].thread, send_all, &senders[i]), 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    for (size_t i = 0; i < SENDERS; i++) {
        uv_thread_join(&senders[i].thread);
        assert_int_equal(senders[i].received, MESSAGES);
    }
    assert_int_equal(uv_loop_close(&loop), 0);
}

static void close_mailbox(topo_message *message) {
    (void)message;
    topo_mailbox_close(&mailbox);
}

static void post_the_last(void *message) {
    topo_mailbox_post(&mailbox, message, close_mailbox);
}

static unsigned ring_delay_ms;

/* In place of the C library's, to hold a poster up between the lock and the bell. */
int eventfd_write(int fd, eventfd_t value) {
    if (ring_delay_ms)
        uv_sleep(ring_delay_ms);
    return write(fd, &value, sizeof value) == sizeof value ? 0 : -1;
}

/* Were the descriptor closed under the poster, it would ring the next one of that number. */
TEST(a_message_may_close_the_mailbox_before_its_poster_has_rung) {
    uv_loop_t loop;
    topo_message message;
    uv_thread_t poster;
    ring_delay_ms = 50;
    assert_int_equal(uv_loop_init(&loop), 0);
    assert_true(topo_mailbox_init(&mailbox, &loop, NULL));
    assert_int_equal(uv_thread_create(&poster, post_the_last, &message), 0);
    while (!topo_mailbox_deliver(&mailbox))
        uv_sleep(1);
    uv_run(&loop, UV_RUN_DEFAULT);
    int next = eventfd(0, EFD_NONBLOCK);
    assert_int_equal(next, mailbox.fd);
    uv_thread_join(&poster);
    assert_int_equal(eventfd_read(next, &(eventfd_t){0}), -1);
    close(next);
    assert_int_equal(uv_loop_close(&loop), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_senders_messages_arrive_once_and_in_order),
        cmocka_unit_test(a_message_may_close_the_mailbox_before_its_poster_has_rung),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
