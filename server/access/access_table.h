/* The inside of an access table: access_file.c or users.c fills it in, and access.c answers from
 * it. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "base/map.h"
#include "server/access/access.h"

#define SRV_DIGEST_SIZE 32

/* The longest name of a caller or in a certificate, and the longest glob. */
#define SRV_ACCESS_MAX_NAME 1024

/* What one line allows. */
typedef struct srv_grant {
    const struct srv_grant *next;
    srv_role role;
    const char *glob;
} srv_grant;

/* A secret or a certificate's name, with every line that has it; or a user of this machine. */
typedef struct {
    const char *caller;
    const char *certificate_name;    /* NULL for a token */
    uint8_t digest[SRV_DIGEST_SIZE]; /* a token's */
    uid_t user;
    const srv_grant *grants;
    size_t first_line;
} srv_credential;

struct srv_access {
    atomic_size_t references;
    topo_arena arena;            /* holds all that follows, but for the map's slots */
    srv_credential *credentials; /* in the order of the file */
    size_t credential_count;
    const srv_credential **tokens;
    size_t token_count;
    topo_map certificates; /* by name, in the form of srv_certificate_key */

    /* Only in a table of users. */
    topo_map users;     /* by uid */
    const char *admits; /* whom, and how to become one of them */
};

/* An empty table, with one reference. */
TOPO_MUST_USE srv_access *srv_access_new(topo_error *error);

void srv_secret_digest(const char *secret, size_t size, uint8_t digest[SRV_DIGEST_SIZE]);

/* Writes the `size` bytes under which a certificate's name is filed: a URI as it is, and a DNS
 * name in lower case. */
void srv_certificate_key(const char *name, size_t size, char *key);
