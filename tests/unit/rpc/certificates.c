#include "tests/unit/rpc/certificates.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/macros.h"
#include "tests/unit/test.h"

static char folder[] = "/tmp/topod-tls-XXXXXX";
static identity made[16];
static size_t count;

static void write_files(identity *self) {
    if (count == 1)
        assert_non_null(mkdtemp(folder));
    snprintf(self->cert, sizeof self->cert, "%s/%zu.crt", folder, count);
    snprintf(self->key, sizeof self->key, "%s/%zu.key", folder, count);
    BIO *cert = BIO_new_file(self->cert, "w");
    BIO *key = BIO_new_file(self->key, "w");
    assert_true(PEM_write_bio_X509(cert, self->certificate));
    assert_true(PEM_write_bio_PrivateKey(key, self->secret, NULL, NULL, 0, NULL, NULL));
    BIO_free(cert);
    BIO_free(key);
}

const identity *identity_new(const identity *issuer, const char *names, int days) {
    assert_true(count < TOPO_COUNT(made));
    identity *self = &made[count++];
    X509 *certificate = self->certificate = X509_new();
    self->secret = EVP_EC_gen("P-256");
    unsigned char common_name[] = {(unsigned char)('a' + count), 0};
    X509_set_version(certificate, X509_VERSION_3);
    X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC, common_name,
                               -1, -1, 0);
    X509_set_issuer_name(certificate, X509_get_subject_name((issuer ? issuer : self)->certificate));
    X509_time_adj_ex(X509_getm_notBefore(certificate), -2, 0, NULL);
    X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL);
    X509_set_pubkey(certificate, self->secret);
    X509_EXTENSION *extension =
        X509V3_EXT_conf_nid(NULL, NULL, issuer ? NID_subject_alt_name : NID_basic_constraints,
                            issuer ? names : "CA:TRUE");
    assert_true(X509_add_ext(certificate, extension, -1));
    X509_EXTENSION_free(extension);
    assert_true(X509_sign(certificate, (issuer ? issuer : self)->secret, EVP_sha256()));
    write_files(self);
    return self;
}

void identities_free(void) {
    while (count) {
        identity *self = &made[--count];
        X509_free(self->certificate);
        EVP_PKEY_free(self->secret);
        unlink(self->cert);
        unlink(self->key);
    }
    rmdir(folder);
}
