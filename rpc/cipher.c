#include "rpc/cipher.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct rpc_cipher {
    SSL *ssl;
    rpc_tls *tls;
    const char *input; /* these three only during a call */
    size_t input_size;
    topo_buf *output;
    bool ready;
    char host[];
};

static int bio_read(BIO *bio, char *to, size_t room, size_t *size) {
    rpc_cipher *cipher = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    *size = TOPO_MIN(room, cipher->input_size);
    if (!*size) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(to, cipher->input, *size);
    cipher->input += *size;
    cipher->input_size -= *size;
    return 1;
}

/* Running out of memory is left in the buffer, for the transport to find. */
static int bio_write(BIO *bio, const char *bytes, size_t size, size_t *written) {
    rpc_cipher *cipher = BIO_get_data(bio);
    topo_buf_append(cipher->output, bytes, size);
    *written = size;
    return 1;
}

static long bio_control(BIO *bio, int command, long number, void *pointer) {
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

/* Made once for the process. A failure is not remembered, so that the next connection tries again.
 */
static const BIO_METHOD *bio_method(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static BIO_METHOD *method;
    pthread_mutex_lock(&lock);
    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "topod"))) {
        BIO_meth_set_read_ex(method, bio_read);
        BIO_meth_set_write_ex(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    const BIO_METHOD *made = method;
    pthread_mutex_unlock(&lock);
    return made;
}

rpc_cipher *rpc_cipher_new(rpc_tls *tls, const char *host) {
    size_t host_size = host ? strlen(host) + 1 : 0;
    rpc_cipher *cipher = calloc(1, sizeof *cipher + host_size);
    if (!cipher)
        return NULL;
    cipher->tls = rpc_tls_ref(tls);
    cipher->ssl = rpc_tls_new_h2_session(tls, host ? memcpy(cipher->host, host, host_size) : NULL);
    const BIO_METHOD *method = cipher->ssl ? bio_method() : NULL;
    BIO *bio = method ? BIO_new(method) : NULL;
    if (!bio) {
        ERR_clear_error();
        rpc_cipher_free(cipher);
        return NULL;
    }
    BIO_set_data(bio, cipher);
    BIO_set_init(bio, 1);
    SSL_set_bio(cipher->ssl, bio, bio);
    return cipher;
}

void rpc_cipher_free(rpc_cipher *cipher) {
    if (!cipher)
        return;
    /* Or OpenSSL would not resume a session whose connection was merely dropped. */
    if (cipher->ready)
        SSL_set_shutdown(cipher->ssl, SSL_SENT_SHUTDOWN);
    SSL_free(cipher->ssl);
    rpc_tls_unref(cipher->tls);
    free(cipher);
}

bool rpc_cipher_is_ready(const rpc_cipher *cipher) {
    return cipher->ready;
}

static bool is_certificate_alert(int reason) {
    int alert = reason - SSL_AD_REASON_OFFSET;
    return (alert >= SSL_AD_BAD_CERTIFICATE && alert <= SSL_AD_CERTIFICATE_UNKNOWN) ||
           alert == SSL_AD_UNKNOWN_CA || alert == SSL_AD_CERTIFICATE_REQUIRED ||
           alert == SSL_AD_DECRYPT_ERROR;
}

/* After a call of OpenSSL's that returned 0 or less. */
static void judge(rpc_cipher *cipher, int result, rpc_session *session) {
    int kind = SSL_get_error(cipher->ssl, result);
    if (kind == SSL_ERROR_WANT_READ)
        return;
    long verdict = SSL_get_verify_result(cipher->ssl);
    int reason = ERR_GET_REASON(ERR_peek_error());
    const char *cause = ERR_reason_error_string(ERR_peek_error());
    if (kind == SSL_ERROR_ZERO_RETURN)
        rpc_session_abort(session, TOPO_UNAVAILABLE, rpc_closed_by_peer, NULL);
    else if (verdict != X509_V_OK)
        rpc_session_abort(session, TOPO_UNAUTHENTICATED, "its TLS certificate is not acceptable",
                          X509_verify_cert_error_string(verdict));
    else if (is_certificate_alert(reason))
        rpc_session_abort(session, TOPO_UNAUTHENTICATED,
                          "it wants a valid TLS certificate from this end", cause);
    else if (reason == SSL_R_WRONG_VERSION_NUMBER || reason == SSL_R_HTTP_REQUEST)
        rpc_session_abort(session, TOPO_UNAUTHENTICATED, "it does not speak TLS", NULL);
    else
        rpc_session_abort(session,
                          cipher->ready || reason == ERR_R_MALLOC_FAILURE ? TOPO_UNAVAILABLE
                                                                          : TOPO_UNAUTHENTICATED,
                          "TLS failed", cause);
    cipher->ready &= kind == SSL_ERROR_ZERO_RETURN;
    ERR_clear_error();
}

/* OpenSSL does not call back when no protocol is offered, nor check a resumed certificate again. */
static void finish_handshake(rpc_cipher *cipher, rpc_session *session) {
    const unsigned char *protocol;
    unsigned size;
    SSL_get0_alpn_selected(cipher->ssl, &protocol, &size);
    const X509 *certificate = SSL_get0_peer_certificate(cipher->ssl);
    if (size != 2 || memcmp(protocol, "h2", 2) != 0)
        rpc_session_abort(session, TOPO_UNAUTHENTICATED, "it did not choose HTTP/2 by ALPN", NULL);
    else if (certificate && X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0)
        rpc_session_abort(session, TOPO_UNAUTHENTICATED, "its TLS certificate is not acceptable",
                          X509_verify_cert_error_string(X509_V_ERR_CERT_HAS_EXPIRED));
    else
        cipher->ready = true;
}

void rpc_cipher_decrypt(rpc_cipher *cipher, const char *bytes, size_t size, topo_buf *out,
                        rpc_session *session) {
    cipher->input = bytes;
    cipher->input_size = size;
    cipher->output = out;
    ERR_clear_error();
    int result = 1;
    if (!cipher->ready && !session->fault.what && (result = SSL_do_handshake(cipher->ssl)) > 0)
        finish_handshake(cipher, session);
    /* Without read-ahead OpenSSL holds no whole record back, and each read takes one. */
    while (result > 0 && cipher->input_size && !session->fault.what) {
        char plain[SSL3_RT_MAX_PLAIN_LENGTH];
        if ((result = SSL_read(cipher->ssl, plain, sizeof plain)) > 0)
            rpc_session_feed(session, plain, (size_t)result);
    }
    if (result <= 0)
        judge(cipher, result, session);
    cipher->input_size = 0;
}

void rpc_cipher_encrypt(rpc_cipher *cipher, const topo_buf *plain, topo_buf *out,
                        rpc_session *session) {
    if (!plain->size || session->fault.what)
        return;
    cipher->output = out;
    int result = SSL_write(cipher->ssl, plain->data, (int)plain->size);
    if (result <= 0)
        judge(cipher, result, session);
}

void rpc_cipher_say_goodbye(rpc_cipher *cipher, topo_buf *out) {
    cipher->output = out;
    SSL_shutdown(cipher->ssl);
    ERR_clear_error();
}

char **rpc_cipher_peer_names(const rpc_cipher *cipher, size_t *count) {
    return rpc_tls_peer_names(cipher->ssl, count);
}
