#include <ctype.h>
#include <string.h>

#include "server/runtime/fair_queue.h"
#include "tests/unit/test.h"

typedef struct {
    srv_fair_work work;
    char owner[2];
    bool ran;
} item;

static item items[16];
static char order[sizeof items / sizeof *items + 1];

static void run(srv_fair_work *work) {
    ((item *)work)->ran = true;
}

/* Notes its place, as a capital if it did not run. */
static void done(srv_fair_work *work) {
    char letter = (char)('a' + ((item *)work - items));
    order[strlen(order)] = ((item *)work)->ran ? letter : (char)toupper(letter);
}

/* Adds work of each of `owners`, cancels that of the letters in `cancelled`, and runs the rest. */
static const char *order_of(const char *owners, const char *cancelled) {
    srv_fair_queue queue;
    srv_fair_queue_init(&queue, uv_default_loop(), 1);
    memset(order, 0, sizeof order);
    for (size_t i = 0; owners[i]; i++) {
        items[i] = (item){{items[i].owner, run, done}, {owners[i]}};
        srv_fair_queue_add(&queue, &items[i].work);
    }
    for (const char *at = cancelled; *at; at++)
        srv_fair_work_cancel(&items[*at - 'a'].work);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return order;
}

TEST(owners_take_turns_and_each_keeps_its_order) {
    assert_string_equal(order_of("11111223", ""), "abfhcgde");
}

TEST(cancelled_work_leaves_its_turn_to_its_owners_next) {
    assert_string_equal(order_of("11111223", "bdh"), "BDHacfeg");
}

TEST(work_that_has_begun_runs_to_its_end) {
    assert_string_equal(order_of("11", "a"), "ab");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(owners_take_turns_and_each_keeps_its_order),
        cmocka_unit_test(cancelled_work_leaves_its_turn_to_its_owners_next),
        cmocka_unit_test(work_that_has_begun_runs_to_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
