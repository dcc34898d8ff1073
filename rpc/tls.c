#include "rpc/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/file.h"
#include "rpc/address.h"
#include "rpc/cipher.h"

/* HTTP/2 allows TLS 1.2 only these. */
#define TLS12_CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"

static const unsigned char h2_protocol[] = {2, 'h', '2'};

struct rpc_tls {
    atomic_uint references;
    SSL_CTX *context;
    uint64_t stamp; /* of its files, from before they were read */
    /* A client's newest ticket. Names are not checked on resuming, so it is for one host alone. */
    pthread_mutex_t lock;
    SSL_SESSION *ticket;
    char ticket_host[RPC_HOST_MAX + 1];
};

/* Takes the cause from OpenSSL's queue of errors, and empties that. */
static bool refuse_file(topo_error *error, const char *what, const char *path) {
    unsigned long first = ERR_peek_error();
    int reason = ERR_GET_REASON(first);
    const char *cause = ERR_SYSTEM_ERROR(first) ? strerror(reason) : ERR_reason_error_string(first);
    if (ERR_GET_LIB(first) == ERR_LIB_X509 &&
        (reason == X509_R_KEY_VALUES_MISMATCH || reason == X509_R_KEY_TYPE_MISMATCH))
        cause = "it is not the certificate's key";
    else if (ERR_GET_LIB(first) == ERR_LIB_PEM || ERR_GET_LIB(first) == ERR_LIB_OSSL_DECODER ||
             ERR_GET_LIB(first) == ERR_LIB_X509 || ERR_GET_LIB(first) == ERR_LIB_CRYPTO || !cause)
        cause = "it holds none in PEM form, or one that is damaged or needs a passphrase";
    ERR_clear_error();
    return topo_fail(error, TOPO_INVALID_ARGUMENT, "cannot use %s as the TLS %s: %s", path, what,
                     cause);
}

/* Or OpenSSL would ask on the terminal. */
static int no_passphrase(char *to, int room, int writing, void *user) {
    (void)to;
    (void)room;
    (void)writing;
    (void)user;
    return -1;
}

static bool load_identity(SSL_CTX *context, const rpc_tls_options *options, topo_error *error) {
    if (!options->cert || !options->key)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "a TLS certificate and its key go together; give both");
    if (SSL_CTX_use_certificate_chain_file(context, options->cert) != 1)
        return refuse_file(error, "certificate", options->cert);
    const X509 *certificate = SSL_CTX_get0_certificate(context);
    if (SSL_CTX_use_PrivateKey_file(context, options->key, SSL_FILETYPE_PEM) != 1 ||
        X509_check_private_key(certificate, SSL_CTX_get0_privatekey(context)) != 1)
        return refuse_file(error, "key", options->key);
    return true;
}

static bool load_authorities(SSL_CTX *context, const char *path, topo_error *error) {
    return SSL_CTX_load_verify_file(context, path) == 1 ||
           refuse_file(error, "certificate authority", path);
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_size,
                           const unsigned char *offered, unsigned offered_size, void *user) {
    (void)user;
    if (!SSL_get_app_data(ssl))
        return SSL_TLSEXT_ERR_NOACK;
    for (unsigned i = 0; i + sizeof h2_protocol <= offered_size; i += 1U + offered[i]) {
        if (memcmp(offered + i, h2_protocol, sizeof h2_protocol) == 0) {
            *chosen = offered + i + 1;
            *chosen_size = offered[i];
            return SSL_TLSEXT_ERR_OK;
        }
    }
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool set_up_server(rpc_tls *tls, const rpc_tls_options *options, topo_error *error) {
    static const unsigned char id_context[] = "topod";
    SSL_CTX *context = tls->context;
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    /* Tickets hold the whole session, so resuming costs the server no memory and no lock. Their
     * keys go with this context: after a reload every client proves itself again. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_session_id_context(context, id_context, sizeof id_context);
    /* Or it would look for a longer chain among the clients' authorities, at every handshake. */
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    if (!load_identity(context, options, error))
        return false;
    if (!options->ca)
        return true;
    SSL_CTX_set_verify(
        context, SSL_VERIFY_PEER | (options->cert_optional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT),
        NULL);
    return load_authorities(context, options->ca, error);
}

static int keep_ticket(SSL *ssl, SSL_SESSION *ticket) {
    rpc_tls *tls = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    pthread_mutex_lock(&tls->lock);
    SSL_SESSION_free(tls->ticket);
    tls->ticket = SSL_SESSION_dup(ticket);
    snprintf(tls->ticket_host, sizeof tls->ticket_host, "%s", (const char *)SSL_get_app_data(ssl));
    pthread_mutex_unlock(&tls->lock);
    return 0;
}

static void offer_ticket(rpc_tls *tls, SSL *ssl, const char *host) {
    pthread_mutex_lock(&tls->lock);
    bool fits = tls->ticket && strcmp(tls->ticket_host, host) == 0;
    SSL_SESSION *copy = fits ? SSL_SESSION_dup(tls->ticket) : NULL;
    pthread_mutex_unlock(&tls->lock);
    if (copy)
        SSL_set_session(ssl, copy);
    SSL_SESSION_free(copy);
}

static bool set_up_client(rpc_tls *tls, const rpc_tls_options *options, topo_error *error) {
    SSL_CTX *context = tls->context;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context, keep_ticket);
    if (SSL_CTX_set_app_data(context, tls) != 1 ||
        SSL_CTX_set_alpn_protos(context, h2_protocol, sizeof h2_protocol) != 0)
        return topo_fail_memory(error);
    if ((options->cert || options->key) && !load_identity(context, options, error))
        return false;
    if (options->ca)
        return load_authorities(context, options->ca, error);
    return SSL_CTX_set_default_verify_paths(context) == 1 || topo_fail_memory(error);
}

static bool set_up_either(rpc_tls *tls, const SSL_METHOD *method, topo_error *error) {
    SSL_CTX *context = tls->context = SSL_CTX_new(method);
    if (!context || SSL_CTX_set_cipher_list(context, TLS12_CIPHERS) != 1)
        return topo_fail_memory(error);
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb(context, no_passphrase);
    /* An intermediate authority in the file is trusted as it is, as other gRPC stacks do. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return true;
}

static uint64_t stamp_of(const rpc_tls_options *files) {
    return topo_file_stamp(topo_file_stamp(topo_file_stamp(0, files->cert), files->key), files->ca);
}

static rpc_tls *new_tls(bool server, const rpc_tls_options *options, topo_error *error) {
    rpc_tls *tls = calloc(1, sizeof *tls);
    if (!tls) {
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "out of memory");
        return NULL;
    }
    tls->references = 1;
    tls->stamp = stamp_of(options);
    pthread_mutex_init(&tls->lock, NULL);
    ERR_clear_error();
    bool ok = set_up_either(tls, server ? TLS_server_method() : TLS_client_method(), error) &&
              (server ? set_up_server : set_up_client)(tls, options, error);
    ERR_clear_error();
    if (ok)
        return tls;
    rpc_tls_unref(tls);
    return NULL;
}

rpc_tls *rpc_tls_new_server(const rpc_tls_options *options, topo_error *error) {
    return new_tls(true, options, error);
}

rpc_tls *rpc_tls_new_client(const rpc_tls_options *options, topo_error *error) {
    return new_tls(false, options, error);
}

void rpc_tls_renew_client(rpc_tls **tls, const rpc_tls_options *options) {
    bool changed = *tls && (*tls)->stamp != stamp_of(options);
    rpc_tls *fresh = changed ? rpc_tls_new_client(options, NULL) : NULL;
    if (fresh) {
        rpc_tls_unref(*tls);
        *tls = fresh;
    }
}

rpc_tls *rpc_tls_ref(rpc_tls *tls) {
    if (tls)
        tls->references++;
    return tls;
}

void rpc_tls_unref(rpc_tls *tls) {
    if (!tls || atomic_fetch_sub(&tls->references, 1) != 1)
        return;
    SSL_SESSION_free(tls->ticket);
    SSL_CTX_free(tls->context);
    pthread_mutex_destroy(&tls->lock);
    free(tls);
}

int64_t rpc_tls_expiry(const rpc_tls *tls) {
    const X509 *certificate = SSL_CTX_get0_certificate(tls->context);
    struct tm expiry;
    if (!certificate || ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &expiry) != 1)
        return 0;
    return timegm(&expiry);
}

SSL *rpc_tls_new_plain_session(rpc_tls *tls) {
    SSL *ssl = SSL_new(tls->context);
    if (ssl)
        SSL_set_accept_state(ssl);
    return ssl;
}

/* An IP address is checked against other fields than a name, and may not be sent as SNI. */
static bool expect_host(SSL *ssl, const char *host) {
    char name[RPC_HOST_MAX + 1];
    size_t size = strcspn(host, "%"); /* an IPv6 zone, and a root's dot, are in no certificate */
    size -= size > 1 && host[size - 1] == '.';
    snprintf(name, sizeof name, "%.*s", (int)size, host);
    X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);
    if (X509_VERIFY_PARAM_set1_ip_asc(checks, name) == 1)
        return true;
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    /* To OpenSSL an empty name means any, and a leading dot any subdomain. */
    return name[0] && name[0] != '.' && X509_VERIFY_PARAM_set1_host(checks, name, 0) == 1 &&
           SSL_set_tlsext_host_name(ssl, name) == 1;
}

/* The application data is a client's host, and on a server only tells this from a plain session. */
SSL *rpc_tls_new_h2_session(rpc_tls *tls, const char *host) {
    SSL *ssl = SSL_new(tls->context);
    if (!ssl || SSL_set_app_data(ssl, host ? host : "") != 1 || (host && !expect_host(ssl, host))) {
        SSL_free(ssl);
        return NULL;
    }
    if (host) {
        offer_ticket(tls, ssl, host);
        SSL_set_connect_state(ssl);
    } else {
        SSL_set_accept_state(ssl);
    }
    return ssl;
}

/* NULL for another kind of name, and for one that a NUL would make look like someone else's. */
static const ASN1_STRING *name_at(const GENERAL_NAMES *names, int index) {
    int type;
    const ASN1_STRING *text = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names, index), &type);
    if ((type != GEN_DNS && type != GEN_URI) || ASN1_STRING_length(text) == 0)
        return NULL;
    return memchr(ASN1_STRING_get0_data(text), 0, (size_t)ASN1_STRING_length(text)) ? NULL : text;
}

char **rpc_tls_peer_names(const SSL *session, size_t *count) {
    const X509 *certificate =
        SSL_get_verify_result(session) == X509_V_OK ? SSL_get0_peer_certificate(session) : NULL;
    GENERAL_NAMES *names =
        certificate ? X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL) : NULL;
    int total = names ? sk_GENERAL_NAME_num(names) : 0;
    size_t list_size = ((size_t)total + 1) * sizeof(char *);
    size_t size = list_size;
    for (int i = 0; i < total; i++)
        size += name_at(names, i) ? (size_t)ASN1_STRING_length(name_at(names, i)) + 1 : 0;

    char **list = calloc(1, size);
    *count = 0;
    size_t offset = list_size;
    for (int i = 0; list && i < total; i++) {
        const ASN1_STRING *text = name_at(names, i);
        if (text) {
            size_t length = (size_t)ASN1_STRING_length(text);
            list[(*count)++] = memcpy((char *)list + offset, ASN1_STRING_get0_data(text), length);
            offset += length + 1;
        }
    }
    GENERAL_NAMES_free(names);
    return list;
}
