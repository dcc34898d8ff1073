#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include "rpc/address.h"
#include "rpc/owner.h"
#include "tests/unit/test.h"

typedef struct {
    int client, accepted;
} connection;

/* Every test asks on it, so an answer that one left behind would mislead the next. */
static int kernel;

/* Root makes its clients' sockets as somebody else, so that the two ends differ. */
static uid_t client_user(void) {
    return geteuid() == 0 ? 4321 : geteuid();
}

static rpc_endpoint endpoint_of(const char *host) {
    rpc_address address = {0};
    rpc_endpoint endpoint;
    memcpy(address.host, host, strlen(host));
    assert_true(rpc_address_is_numeric(&address, &endpoint));
    return endpoint;
}

static int listen_at(rpc_endpoint *where) {
    int fd = socket(where->any.sa_family, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, &where->any, rpc_endpoint_size(where)) != 0) {
        assert_int_equal(where->any.sa_family, AF_INET6);
        skip();
    }
    assert_int_equal(listen(fd, 1) | getsockname(fd, &where->any, &(socklen_t){sizeof *where}), 0);
    return fd;
}

static connection connect_to(const char *listening, const char *dialled) {
    rpc_endpoint at = endpoint_of(listening), to = endpoint_of(dialled);
    int listener = listen_at(&at);
    to.v4.sin_port = at.v4.sin_port; /* both families have it in the same place */
    setfsuid(client_user());
    connection made = {.client = socket(to.any.sa_family, SOCK_STREAM, 0)};
    setfsuid(geteuid());
    /* A port that connect() chose could be other connections' too. */
    rpc_endpoint from = {.v6.sin6_family = to.any.sa_family};
    assert_int_equal(bind(made.client, &from.any, rpc_endpoint_size(&from)), 0);
    assert_int_equal(connect(made.client, &to.any, rpc_endpoint_size(&to)), 0);
    made.accepted = accept(listener, NULL, NULL);
    close(listener);
    return made;
}

static void assert_known(connection made) {
    uid_t user, again;
    assert_true(rpc_peer_owner(kernel, made.accepted, &user, NULL));
    assert_true(rpc_peer_owner(-1, made.accepted, &again, NULL));
    assert_int_equal(user, client_user());
    assert_int_equal(again, user);
    close(made.client);
    close(made.accepted);
}

static void assert_unknown(int accepted) {
    uid_t user;
    topo_error error;
    assert_false(rpc_peer_owner(kernel, accepted, &user, &error));
    assert_int_equal(error.code, TOPO_PERMISSION_DENIED);
    close(accepted);
}

TEST(the_user_is_found_over_ipv4) {
    assert_known(connect_to("127.0.0.1", "127.0.0.1"));
    assert_known(connect_to("127.3.2.1", "127.3.2.1"));
}

TEST(the_user_is_found_over_ipv6_and_with_either_end_mapped) {
    assert_known(connect_to("::1", "::1"));
    assert_known(connect_to("::ffff:127.0.0.1", "127.0.0.1"));
    assert_known(connect_to("127.0.0.1", "::ffff:127.0.0.1"));
    assert_known(connect_to("::ffff:127.0.0.1", "::ffff:127.0.0.1"));
}

TEST(a_peer_that_has_only_stopped_sending_is_known) {
    connection made = connect_to("127.0.0.1", "127.0.0.1");
    shutdown(made.client, SHUT_WR);
    assert_known(made);
}

TEST(a_peer_that_has_closed_is_nobody_and_least_of_all_root) {
    connection made = connect_to("127.0.0.1", "127.0.0.1");
    close(made.client);
    assert_int_equal(read(made.accepted, &(char){0}, 1), 0);
    assert_int_equal(setsockopt(made.accepted, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int)),
                     0);
    assert_unknown(made.accepted);
}

TEST(a_peer_that_has_reset_is_not_whoever_has_its_port_now) {
    connection made = connect_to("127.0.0.1", "127.0.0.1");
    rpc_endpoint port = {0};
    getsockname(made.client, &port.any, &(socklen_t){sizeof port});
    setsockopt(made.client, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(made.client);
    int successor = listen_at(&port);
    assert_unknown(made.accepted);
    close(successor);
}

TEST(no_process_can_answer_for_the_kernel) {
    struct sockaddr_nl to;
    assert_int_equal(getsockname(kernel, (struct sockaddr *)&to, &(socklen_t){sizeof to}), 0);
    int other = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG);
    struct nlmsghdr message = {.nlmsg_len = sizeof message, .nlmsg_type = NLMSG_ERROR};
    assert_int_equal(sendto(other, &message, sizeof message, 0, (struct sockaddr *)&to, sizeof to),
                     -1);
    close(other);
    assert_known(connect_to("127.0.0.1", "127.0.0.1"));
}

int main(void) {
    kernel = rpc_owner_socket();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_user_is_found_over_ipv4),
        cmocka_unit_test(the_user_is_found_over_ipv6_and_with_either_end_mapped),
        cmocka_unit_test(a_peer_that_has_only_stopped_sending_is_known),
        cmocka_unit_test(a_peer_that_has_closed_is_nobody_and_least_of_all_root),
        cmocka_unit_test(a_peer_that_has_reset_is_not_whoever_has_its_port_now),
        cmocka_unit_test(no_process_can_answer_for_the_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
