/* Fails each allocation in turn, nghttp2's included, through calls on real sockets. */
#include "tests/unit/rpc/certificates.h"
#include "tests/unit/rpc/loopback.h"

/* How many more succeed before one fails. */
static long countdown = -1;

void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size), *__wrap_realloc(void *block, size_t size);

void *__wrap_malloc(size_t size) {
    return countdown-- == 0 ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return countdown-- == 0 ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *block, size_t size) {
    return countdown-- == 0 ? NULL : __real_realloc(block, size);
}

/* Returns whether all went well. A call may fail, but never succeed with the wrong reply. */
static bool make_calls(rpc_tls *tls) {
    static uint8_t payload[70000];
    sample_result result;
    loopback_connect((rpc_client_options){.tls = tls});
    if (!net.client)
        return false;
    loopback_call(SAMPLE_ECHO, NOTE(.blob = {sizeof payload, payload}), &result);
    bool ok = result.done && result.status.code == TOPO_OK;
    assert_true(!ok || result.blob_size == sizeof payload);
    loopback_call(SAMPLE_RAW, NOTE(.text = "raw"), &result);
    ok &= strcmp(result.text, "raw") == 0;
    loopback_start(SAMPLE_CHAT, NULL, &result);
    if (result.request) {
        rpc_request_send(result.request, NOTE(.count = 7));
        rpc_request_send(result.request, NOTE(.code = TOPO_ABORTED, .text = "enough"));
    }
    RUN_UNTIL(!result.request);
    return ok && result.count == 7 && strcmp(result.message, "enough") == 0;
}

static void fail_each_allocation(rpc_tls *server_tls, rpc_tls *client_tls) {
    for (long spared = 0;; spared++) {
        countdown = spared;
        loopback_open(NULL);
        if (net.server)
            rpc_server_set_tls(net.server, server_tls);
        bool ok = net.server && make_calls(client_tls);
        bool none_failed = countdown >= 0;
        countdown = -1;
        assert_true(!net.server || ok || make_calls(client_tls));
        loopback_close(NULL);
        if (none_failed) {
            assert_true(ok && spared > 50);
            return;
        }
    }
}

TEST(the_server_goes_on_after_any_failed_allocation) {
    fail_each_allocation(NULL, NULL);
}

TEST(the_server_goes_on_after_any_failed_allocation_with_tls) {
    const identity *authority = identity_new(NULL, NULL, 1);
    const identity *own = identity_new(authority, "IP:127.0.0.1", 1);
    rpc_tls *server = rpc_tls_new_server(&(rpc_tls_options){own->cert, own->key}, NULL);
    rpc_tls *client = rpc_tls_new_client(&(rpc_tls_options){.ca = authority->cert}, NULL);
    fail_each_allocation(server, client);
    rpc_tls_unref(server);
    rpc_tls_unref(client);
    identities_free();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_server_goes_on_after_any_failed_allocation),
        cmocka_unit_test(the_server_goes_on_after_any_failed_allocation_with_tls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
