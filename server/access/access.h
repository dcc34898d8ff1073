/* Who may do what: the access file, as an immutable and counted table that any thread may read.
 *
 *   # NAME   ROLE      JOB-GLOB  CREDENTIAL
 *   ada      operator  *         sha256:9f86d081...
 *   trainer  worker    chat-*    cert:spiffe://cluster/trainer
 *   trainer  reader    *         cert:spiffe://cluster/trainer
 *
 * A caller has the rights of every line whose credential it shows, and of no other: NAME is only
 * what the audit log calls it. A token speaks for the call that carries it; without one, the
 * connection's certificate does. The table keeps digests of secrets, never the secrets.
 *
 * Without an access file, the table holds users of this machine, each an operator. A NULL table
 * makes every caller one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* What a method asks of its caller. Each of the last three includes those before it. */
typedef enum {
    SRV_ROLE_CLOSED, /* admits nobody, so a method that was given no role cannot be called */
    SRV_ROLE_ANYONE, /* needs no credentials */
    SRV_ROLE_READER,
    SRV_ROLE_WORKER,
    SRV_ROLE_OPERATOR,
} srv_role;

typedef struct srv_access srv_access;

/* The most names of one certificate that count towards its rights. */
#define SRV_CALLER_MAX_CREDENTIALS 5

/* A plain value that may be copied. It borrows its table, so whoever keeps it beyond a reload, or
 * takes it to another thread, holds a reference to `access`. All zeros is nobody. */
typedef struct {
    srv_access *access;
    uint32_t credentials[SRV_CALLER_MAX_CREDENTIALS]; /* positions in the table */
    uint8_t count;
    bool unrestricted; /* there is no table */
} srv_caller;

/* What a call shows. All of it is borrowed. */
typedef struct {
    const char *authorization; /* the header's value, not NUL-terminated; NULL if there is none */
    size_t authorization_size;
    const char *const *certificate_names; /* the DNS and URI names of a verified certificate */
    size_t certificate_name_count;
} srv_credentials;

/* Both return a table with one reference, or NULL. An error names the line and the cause, and
 * quotes nothing from the file, as a slip of the hand can put a secret in any column. */
TOPO_MUST_USE srv_access *srv_access_load(const char *path, topo_error *error);
TOPO_MUST_USE srv_access *srv_access_parse(const char *text, size_t size, topo_error *error);

/* The same for root, this process's user, and the members of `group` unless that is NULL. It may
 * wait for a directory service. */
TOPO_MUST_USE srv_access *srv_access_of_users(const char *group, topo_error *error);

/* Whether `access`, which may be NULL, is such a table; and a number that changes with its users.
 */
bool srv_access_goes_by_user(const srv_access *access);
uint64_t srv_access_hash_users(const srv_access *access);

/* From any thread. Both take NULL. */
srv_access *srv_access_ref(srv_access *access);
void srv_access_unref(srv_access *access);

/* Finds out who is calling. Otherwise it fails with UNAUTHENTICATED, and `caller` is nobody.
 * Allocates nothing, and its time says nothing about any secret. */
TOPO_MUST_USE bool srv_access_authenticate(srv_access *access, const srv_credentials *shown,
                                           srv_caller *caller, topo_error *error);

/* The same in a table of users, but it fails with PERMISSION_DENIED. For a caller whose user could
 * not be found, `user` is NULL and `error` already says why. */
TOPO_MUST_USE bool srv_access_admit_user(srv_access *access, const uid_t *user, srv_caller *caller,
                                         topo_error *error);

/* After a reload: moves `caller`, whose table must still be alive, to the table `next`. Fails as
 * above if its credentials are no longer there. Its rights may have changed, so check them again.
 */
TOPO_MUST_USE bool srv_caller_renew(srv_caller *caller, srv_access *next, topo_error *error);

/* Whether `caller` may act in `role` on `job`; for a NULL job, on at least one. */
bool srv_caller_may(const srv_caller *caller, srv_role role, const char *job);

/* The same, failing with PERMISSION_DENIED and a message that says what is lacking. */
TOPO_MUST_USE bool srv_caller_require(const srv_caller *caller, srv_role role, const char *job,
                                      topo_error *error);

/* Whether it is known by a token or a certificate. */
bool srv_caller_has_signed_in(const srv_caller *caller);

/* Its NAME, its user's name, or "anonymous". The text lasts as long as the caller's table. */
const char *srv_caller_name(const srv_caller *caller);

/* "reader", as the file spells it. */
const char *srv_role_name(srv_role role);
