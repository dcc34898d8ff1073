/* TLS and mutual TLS between the server and the client. */
#include <openssl/pem.h>
#include <time.h>

#include "tests/unit/rpc/certificates.h"
#include "tests/unit/rpc/loopback.h"

static const identity *authority, *stranger, *server, *ada;
static sample_result result;
static topo_error error;

static void serve_as(const identity *own, const identity *clients_authority, bool optional) {
    rpc_tls_options options = {own->cert, own->key,
                               clients_authority ? clients_authority->cert : NULL, optional};
    rpc_tls *tls = rpc_tls_new_server(&options, &error);
    assert_non_null(tls);
    rpc_server_set_tls(net.server, tls);
    rpc_tls_unref(tls);
}

static void connect_with(rpc_tls *tls, const char *host) {
    rpc_endpoint endpoint;
    rpc_address_is_numeric(&(rpc_address){"127.0.0.1", net.port}, &endpoint);
    rpc_client_options options = {.endpoint = &endpoint, .tls = tls};
    snprintf(options.address.host, sizeof options.address.host, "%s", host);
    loopback_connect(options);
}

static rpc_tls *client_tls(const identity *own) {
    rpc_tls_options options = {own ? own->cert : NULL, own ? own->key : NULL, authority->cert};
    return rpc_tls_new_client(&options, &error);
}

static void call_as(const identity *own, const char *host) {
    rpc_tls *tls = client_tls(own);
    connect_with(tls, host);
    rpc_tls_unref(tls);
    loopback_call(SAMPLE_ECHO, NOTE(.size = 1 << 20), &result);
}

static const rpc_peer *held_peer(void) {
    RUN_UNTIL(!net.calls.held);
    loopback_start(SAMPLE_ECHO, NOTE(.hold = true), &result);
    RUN_UNTIL(net.calls.held);
    return rpc_call_peer(net.calls.held);
}

TEST(the_server_must_have_the_name_or_address_that_was_asked_for) {
    serve_as(server, NULL, false);
    const char *right[] = {"topod.test", "TOPOD.test.", "127.0.0.1", "::1"};
    for (size_t i = 0; i < TOPO_COUNT(right); i++) {
        call_as(NULL, right[i]);
        assert_ended(result, TOPO_OK, "");
        assert_int_equal(result.blob_size, 1 << 20);
    }
    call_as(NULL, "other.test");
    assert_ended(result, TOPO_UNAUTHENTICATED, "hostname mismatch");
    assert_true(result.status.unprocessed);
    call_as(NULL, "127.0.0.2");
    assert_ended(result, TOPO_UNAUTHENTICATED, "IP address mismatch");
    call_as(NULL, ".test");
    assert_int_not_equal(result.status.code, TOPO_OK);
}

TEST(the_server_must_have_a_valid_certificate) {
    serve_as(identity_new(authority, "DNS:topod.test", -1), NULL, false);
    call_as(NULL, "topod.test");
    assert_ended(result, TOPO_UNAUTHENTICATED, "expired");
    serve_as(identity_new(stranger, "DNS:topod.test", 1), NULL, false);
    call_as(NULL, "topod.test");
    assert_ended(result, TOPO_UNAUTHENTICATED, "issuer");
}

TEST(a_client_must_have_a_valid_certificate_if_one_is_required) {
    serve_as(server, authority, false);
    const identity *bad[] = {NULL, identity_new(stranger, "DNS:ada.test", 1),
                             identity_new(authority, "DNS:ada.test", -1)};
    for (size_t i = 0; i < TOPO_COUNT(bad); i++) {
        net.refusal.code = TOPO_OK;
        call_as(bad[i], "topod.test");
        assert_ended(result, TOPO_UNAUTHENTICATED, "wants a valid TLS certificate");
        assert_int_equal(net.refusal.code, TOPO_UNAUTHENTICATED);
    }
    assert_int_equal(net.calls.begun, 0);
}

TEST(an_optional_certificate_may_be_absent_but_not_bad) {
    serve_as(server, authority, true);
    call_as(identity_new(stranger, "DNS:ada.test", 1), "topod.test");
    assert_ended(result, TOPO_UNAUTHENTICATED, "certificate");
    call_as(NULL, "topod.test");
    assert_true(held_peer()->tls);
    assert_int_equal(rpc_call_peer(net.calls.held)->name_count, 0);
}

TEST(a_clients_names_are_known_on_a_resumed_session_too) {
    serve_as(server, authority, false);
    rpc_tls *tls = client_tls(ada);
    for (int i = 0; i < 2; i++) {
        connect_with(tls, "topod.test");
        const rpc_peer *peer = held_peer();
        assert_int_equal(peer->name_count, 2);
        assert_string_equal(peer->names[0], "ada.test");
        assert_string_equal(peer->names[1], "spiffe://test/ada");
    }
    connect_with(tls, "other.test");
    RUN_UNTIL(result.done);
    loopback_call(SAMPLE_ECHO, NOTE(), &result);
    assert_ended(result, TOPO_UNAUTHENTICATED, "hostname mismatch");
    rpc_tls_unref(tls);
}

TEST(new_settings_leave_old_connections_alone) {
    serve_as(server, authority, false);
    call_as(ada, "topod.test");
    serve_as(server, stranger, false);
    loopback_call(SAMPLE_ECHO, NOTE(), &result);
    assert_ended(result, TOPO_OK, "");
    call_as(ada, "topod.test");
    assert_ended(result, TOPO_UNAUTHENTICATED, "certificate");
}

TEST(tls_at_only_one_end_is_explained) {
    call_as(NULL, "topod.test");
    assert_ended(result, TOPO_UNAVAILABLE, "if it does not use TLS");
    serve_as(server, NULL, false);
    connect_with(NULL, "topod.test");
    loopback_call(SAMPLE_ECHO, NOTE(), &result);
    assert_ended(result, TOPO_UNAVAILABLE, "if it uses TLS");
    assert_contains(net.refusal.message, "does not speak TLS");
}

static void on_drained(void *user) {
    ((loopback *)user)->drained++;
}

TEST(a_crowd_of_handshakes_all_get_their_turn_and_drain) {
    static sample_result results[40];
    rpc_client *clients[TOPO_COUNT(results)];
    serve_as(server, NULL, false);
    rpc_tls *tls = client_tls(NULL);
    for (size_t i = 0; i < TOPO_COUNT(results); i++) {
        connect_with(tls, "topod.test");
        loopback_start(SAMPLE_ECHO, NOTE(), &results[i]);
        clients[i] = net.client;
        net.client = NULL;
    }
    for (size_t i = 0; i < TOPO_COUNT(results); i++) {
        RUN_UNTIL(results[i].done);
        assert_ended(results[i], TOPO_OK, "");
    }
    rpc_server_drain(net.server, on_drained);
    RUN_UNTIL(net.drained);
    for (size_t i = 0; i < TOPO_COUNT(results); i++)
        rpc_client_close(clients[i]);
    rpc_tls_unref(tls);
}

static const char *refusal_of(const char *cert, const char *key, const char *ca) {
    assert_null(rpc_tls_new_server(&(rpc_tls_options){cert, key, ca}, &error));
    assert_int_equal(error.code, TOPO_INVALID_ARGUMENT);
    return error.message;
}

TEST(a_bad_file_is_named_with_the_cause) {
    assert_contains(refusal_of(server->cert, NULL, NULL), "give both");
    assert_contains(refusal_of("/absent", server->key, NULL),
                    "/absent as the TLS certificate: No such file");
    assert_contains(refusal_of(server->key, server->key, NULL), "holds none in PEM form");
    assert_contains(refusal_of(server->cert, server->cert, NULL), "key: it holds none");
    assert_contains(refusal_of(server->cert, ada->key, NULL), "not the certificate's key");
    assert_contains(refusal_of(server->cert, server->key, ada->key), "authority: it holds none");
}

TEST(a_key_with_a_passphrase_is_refused_without_a_prompt) {
    const identity *locked = identity_new(authority, "DNS:topod.test", 1);
    BIO *file = BIO_new_file(locked->key, "w");
    assert_true(
        PEM_write_bio_PrivateKey(file, locked->secret, EVP_aes_128_cbc(), NULL, 0, NULL, "sesame"));
    BIO_free(file);
    assert_contains(refusal_of(locked->cert, locked->key, NULL), "needs a passphrase");
}

TEST(the_expiry_is_that_of_its_own_certificate) {
    rpc_tls *tls = client_tls(ada);
    assert_in_range(rpc_tls_expiry(tls) - time(NULL), 80000, 86400);
    rpc_tls_unref(tls);
    tls = rpc_tls_new_client(&(rpc_tls_options){0}, &error);
    assert_int_equal(rpc_tls_expiry(tls), 0);
    rpc_tls_unref(tls);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        LOOPBACK_TEST(the_server_must_have_the_name_or_address_that_was_asked_for),
        LOOPBACK_TEST(the_server_must_have_a_valid_certificate),
        LOOPBACK_TEST(a_client_must_have_a_valid_certificate_if_one_is_required),
        LOOPBACK_TEST(an_optional_certificate_may_be_absent_but_not_bad),
        LOOPBACK_TEST(a_clients_names_are_known_on_a_resumed_session_too),
        LOOPBACK_TEST(new_settings_leave_old_connections_alone),
        LOOPBACK_TEST(tls_at_only_one_end_is_explained),
        LOOPBACK_TEST(a_crowd_of_handshakes_all_get_their_turn_and_drain),
        LOOPBACK_TEST(a_bad_file_is_named_with_the_cause),
        LOOPBACK_TEST(a_key_with_a_passphrase_is_refused_without_a_prompt),
        LOOPBACK_TEST(the_expiry_is_that_of_its_own_certificate),
    };
    authority = identity_new(NULL, NULL, 1);
    stranger = identity_new(NULL, NULL, 1);
    server = identity_new(authority, "DNS:topod.test,IP:127.0.0.1,IP:::1", 1);
    ada = identity_new(authority, "DNS:ada.test,IP:10.0.0.1,URI:spiffe://test/ada", 1);
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    identities_free();
    return failed;
}
