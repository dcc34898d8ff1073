/* Certificates for tests, as PEM files in a folder of their own. */
#pragma once

#include <openssl/types.h>

typedef struct {
    X509 *certificate;
    EVP_PKEY *secret;
    char cert[128], key[128]; /* paths */
} identity;

/* An authority if `issuer` is NULL. `names` is as in "DNS:localhost,IP:127.0.0.1". Negative `days`
 * make one that has expired. It lasts until identities_free, which also removes the files. */
const identity *identity_new(const identity *issuer, const char *names, int days);
void identities_free(void);
