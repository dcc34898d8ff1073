/* The EVP digests allocate, take a lock and can fail. These plain ones do none of that. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "server/access/access.h"

#include <ctype.h>
#include <fnmatch.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>
#include <strings.h>

#include "server/access/access_table.h"

srv_access *srv_access_new(topo_error *error) {
    srv_access *access = calloc(1, sizeof *access);
    if (access)
        atomic_init(&access->references, 1);
    else
        topo_fail_memory(error);
    return access;
}

srv_access *srv_access_ref(srv_access *access) {
    if (access)
        atomic_fetch_add_explicit(&access->references, 1, memory_order_relaxed);
    return access;
}

void srv_access_unref(srv_access *access) {
    if (!access || atomic_fetch_sub_explicit(&access->references, 1, memory_order_acq_rel) > 1)
        return;
    topo_map_fini(&access->certificates);
    topo_map_fini(&access->users);
    topo_arena_fini(&access->arena);
    free(access);
}

void srv_secret_digest(const char *secret, size_t size, uint8_t digest[SRV_DIGEST_SIZE]) {
    SHA256_CTX context;
    SHA256_Init(&context);
    SHA256_Update(&context, secret, size);
    SHA256_Final(digest, &context);
}

void srv_certificate_key(const char *name, size_t size, char *key) {
    bool is_uri = memchr(name, ':', size) != NULL;
    for (size_t i = 0; i < size; i++)
        key[i] = (char)(is_uri ? name[i] : tolower((unsigned char)name[i]));
}

/* Compares all of every digest, whichever matches. */
static const srv_credential *find_token(const srv_access *access, const uint8_t *digest) {
    const srv_credential *found = NULL;
    for (size_t i = 0; i < access->token_count; i++)
        if (CRYPTO_memcmp(access->tokens[i]->digest, digest, SRV_DIGEST_SIZE) == 0)
            found = access->tokens[i];
    return found;
}

static const srv_credential *find_certificate(const srv_access *access, const char *name) {
    char key[SRV_ACCESS_MAX_NAME];
    size_t size = strlen(name);
    if (size > sizeof key)
        return NULL;
    srv_certificate_key(name, size, key);
    return topo_map_get(&access->certificates, key, size);
}

static void add_credential(srv_caller *caller, const srv_credential *credential) {
    if (credential && caller->count < SRV_CALLER_MAX_CREDENTIALS)
        caller->credentials[caller->count++] = (uint32_t)(credential - caller->access->credentials);
}

static const srv_credential *credential_at(const srv_caller *caller, size_t index) {
    return &caller->access->credentials[caller->credentials[index]];
}

static bool authenticate_token(srv_caller *caller, const char *header, size_t size,
                               topo_error *error) {
    static const char scheme[] = "Bearer ";
    size_t start = sizeof scheme - 1;
    if (size <= start || strncasecmp(header, scheme, start) != 0)
        return topo_fail(error, TOPO_UNAUTHENTICATED,
                         "the authorization header is not of the form \"Bearer SECRET\"");
    while (start < size && header[start] == ' ')
        start++;

    uint8_t digest[SRV_DIGEST_SIZE];
    srv_secret_digest(header + start, size - start, digest);
    add_credential(caller, find_token(caller->access, digest));
    return caller->count > 0 ||
           topo_fail(error, TOPO_UNAUTHENTICATED, "the token is not in the daemon's access file");
}

bool srv_access_authenticate(srv_access *access, const srv_credentials *shown, srv_caller *caller,
                             topo_error *error) {
    *caller = (srv_caller){.access = access, .unrestricted = !access};
    if (!access)
        return true;
    if (shown->authorization)
        return authenticate_token(caller, shown->authorization, shown->authorization_size, error);
    if (shown->certificate_name_count == 0)
        return topo_fail(error, TOPO_UNAUTHENTICATED,
                         "this daemon needs credentials: send a token (--token-file, TOPOD_TOKEN) "
                         "or a client certificate with a DNS or URI name (--cert, --key)");

    for (size_t i = 0; i < shown->certificate_name_count; i++)
        add_credential(caller, find_certificate(access, shown->certificate_names[i]));
    return caller->count > 0 ||
           topo_fail(error, TOPO_UNAUTHENTICATED,
                     "the client certificate for %.253s is not in the daemon's access file, and "
                     "the call has no token",
                     shown->certificate_names[0]);
}

bool srv_access_goes_by_user(const srv_access *access) {
    return access && access->admits;
}

bool srv_access_admit_user(srv_access *access, const uid_t *user, srv_caller *caller,
                           topo_error *error) {
    *caller = (srv_caller){.access = access};
    if (!user) {
        topo_error_prefix(
            error,
            "this daemon needs --access-file or --insecure for a caller whose user it cannot tell");
        return false;
    }
    add_credential(caller, topo_map_get(&access->users, user, sizeof *user));
    return caller->count > 0 || topo_fail(error, TOPO_PERMISSION_DENIED,
                                          "uid %u may not call this daemon, which admits only %s",
                                          *user, access->admits);
}

bool srv_caller_renew(srv_caller *caller, srv_access *next, topo_error *error) {
    srv_caller before = *caller;
    *caller = (srv_caller){.access = next, .unrestricted = !next};
    if (!next)
        return true;
    if (srv_access_goes_by_user(next) && before.count > 0)
        return srv_access_admit_user(next, &credential_at(&before, 0)->user, caller, error);
    for (size_t i = 0; i < before.count; i++) {
        const srv_credential *old = credential_at(&before, i);
        add_credential(caller, old->certificate_name ? find_certificate(next, old->certificate_name)
                                                     : find_token(next, old->digest));
    }
    return caller->count > 0 ||
           topo_fail(error, TOPO_UNAUTHENTICATED,
                     "the credentials of %s have been removed from the daemon's access file",
                     srv_caller_name(&before));
}

static bool covers(const srv_grant *grant, const char *job) {
    return !job || strcmp(grant->glob, "*") == 0 || fnmatch(grant->glob, job, FNM_NOESCAPE) == 0;
}

/* The highest role that the caller's lines give it on `job`. */
static srv_role best_role(const srv_caller *caller, const char *job) {
    if (caller->unrestricted)
        return SRV_ROLE_OPERATOR;
    srv_role best = SRV_ROLE_ANYONE;
    for (size_t i = 0; i < caller->count; i++)
        for (const srv_grant *grant = credential_at(caller, i)->grants; grant; grant = grant->next)
            if (grant->role > best && covers(grant, job))
                best = grant->role;
    return best;
}

bool srv_caller_may(const srv_caller *caller, srv_role role, const char *job) {
    return role != SRV_ROLE_CLOSED && best_role(caller, job) >= role;
}

bool srv_caller_require(const srv_caller *caller, srv_role role, const char *job,
                        topo_error *error) {
    if (srv_caller_may(caller, role, job))
        return true;
    if (role == SRV_ROLE_CLOSED)
        return topo_fail(error, TOPO_PERMISSION_DENIED, "no role may call this method");

    srv_role held = best_role(caller, job);
    return topo_fail(error, TOPO_PERMISSION_DENIED,
                     "%s needs the role %s on %s%.253s, but the daemon's access file gives %s%s",
                     srv_caller_name(caller), srv_role_name(role), job ? "job " : "some job",
                     job ? job : "", held == SRV_ROLE_ANYONE ? "none" : "only ",
                     held == SRV_ROLE_ANYONE ? "" : srv_role_name(held));
}

bool srv_caller_has_signed_in(const srv_caller *caller) {
    return caller->count > 0 && !srv_access_goes_by_user(caller->access);
}

const char *srv_caller_name(const srv_caller *caller) {
    return caller->count > 0 ? credential_at(caller, 0)->caller : "anonymous";
}

const char *srv_role_name(srv_role role) {
    static const char *const names[] = {
        [SRV_ROLE_CLOSED] = "closed",     [SRV_ROLE_ANYONE] = "anyone",
        [SRV_ROLE_READER] = "reader",     [SRV_ROLE_WORKER] = "worker",
        [SRV_ROLE_OPERATOR] = "operator",
    };
    return names[role];
}
