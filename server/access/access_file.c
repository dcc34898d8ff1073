/* The parser of the access file. Its messages quote nothing of their input; see access.h. */
#include <ctype.h>
#include <openssl/crypto.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/text.h"
#include "server/access/access_table.h"

#define MAX_FILE_SIZE ((size_t)16 << 20)

enum {
    NAME,
    ROLE,
    GLOB,
    CREDENTIAL,
    FIELD_COUNT
};

typedef struct {
    const char *text;
    size_t size;
} span;

typedef struct {
    srv_access *access;
    topo_map tokens; /* by digest, to find the lines that share one */
    size_t line;
    topo_error *error;
} parser;

#define refuse(p, ...) topo_fail((p)->error, TOPO_INVALID_ARGUMENT, __VA_ARGS__)

static bool is_blank(char byte) {
    return byte == ' ' || byte == '\t';
}

static bool is_visible_ascii(span field) {
    for (size_t i = 0; i < field.size; i++)
        if (!isascii(field.text[i]) || !isgraph((unsigned char)field.text[i]))
            return false;
    return true;
}

/* Takes `prefix` off the front of `field`, if it is there. */
static bool take_prefix(span *field, const char *prefix) {
    size_t size = strlen(prefix);
    if (field->size < size || strncasecmp(field->text, prefix, size) != 0)
        return false;
    *field = (span){field->text + size, field->size - size};
    return true;
}

/* Counts all the fields, and keeps the first few. A # starts a comment only where a field would
 * start, so a secret may hold one. */
static size_t split_fields(span line, span fields[FIELD_COUNT]) {
    size_t count = 0;
    for (size_t at = 0;; count++) {
        while (at < line.size && is_blank(line.text[at]))
            at++;
        if (at == line.size || line.text[at] == '#')
            return count;
        size_t start = at;
        while (at < line.size && !is_blank(line.text[at]))
            at++;
        if (count < FIELD_COUNT)
            fields[count] = (span){line.text + start, at - start};
    }
}

static bool keep_text(parser *p, span field, const char *what, char **out) {
    if (field.size > SRV_ACCESS_MAX_NAME)
        return refuse(p, "%s has %zu bytes, and the limit is %d", what, field.size,
                      SRV_ACCESS_MAX_NAME);
    *out = topo_arena_copy(&p->access->arena, field.text, field.size);
    return *out || topo_fail_memory(p->error);
}

static bool parse_name(parser *p, span field, char **name) {
    span rest = field;
    if (take_prefix(&rest, "token:") || take_prefix(&rest, "sha256:"))
        return refuse(p, "the first field is a credential, but the order is NAME ROLE JOB-GLOB "
                         "CREDENTIAL");
    for (size_t i = 0; i < field.size; i++)
        if (iscntrl((unsigned char)field.text[i]))
            return refuse(p, "the name holds a control character");
    if (!topo_utf8_valid(field.text, field.size))
        return refuse(p, "the name is not UTF-8 text");
    return keep_text(p, field, "the name", name);
}

static bool parse_role(parser *p, span field, srv_role *role) {
    for (*role = SRV_ROLE_READER; *role <= SRV_ROLE_OPERATOR; ++*role) {
        span rest = field;
        if (take_prefix(&rest, srv_role_name(*role)) && rest.size == 0)
            return true;
    }
    return refuse(p, "the role, in the second field, is not reader, worker or operator");
}

/* A glob that no job's name can match is a mistake, which would otherwise lock someone out. */
static bool parse_glob(parser *p, span field, char **glob) {
    bool in_class = false;
    for (size_t i = 0; i < field.size; i++) {
        char byte = field.text[i];
        if (byte == (in_class ? ']' : '['))
            in_class = !in_class;
        else if (!(isascii(byte) && isalnum((unsigned char)byte)) &&
                 !(byte && strchr(in_class ? "._-!^" : "._-*?", byte)))
            return refuse(p,
                          "character %zu of the job glob, in the third field, is none of A-Z a-z "
                          "0-9 . _ - * ? [ ]; write one glob a line, without quotes",
                          i + 1);
    }
    if (in_class)
        return refuse(p, "the job glob, in the third field, has a [ without its ]");
    return keep_text(p, field, "the job glob", glob);
}

static bool parse_digest(parser *p, span hex, uint8_t digest[SRV_DIGEST_SIZE]) {
    bool ok = hex.size == (size_t)2 * SRV_DIGEST_SIZE;
    for (size_t i = 0; ok && i < SRV_DIGEST_SIZE; i++) {
        int high = OPENSSL_hexchar2int((unsigned char)hex.text[2 * i]);
        int low = OPENSSL_hexchar2int((unsigned char)hex.text[2 * i + 1]);
        ok = high >= 0 && low >= 0;
        digest[i] = (uint8_t)(high * 16 + low);
    }
    if (!ok)
        return refuse(p, "sha256: needs 64 hexadecimal digits, as `printf %%s SECRET | sha256sum` "
                         "prints them");

    uint8_t of_nothing[SRV_DIGEST_SIZE];
    srv_secret_digest("", 0, of_nothing);
    return memcmp(digest, of_nothing, SRV_DIGEST_SIZE) != 0 ||
           refuse(p, "this is the sha256 of an empty secret");
}

static bool parse_credential(parser *p, span field, srv_credential *out) {
    if (take_prefix(&field, "sha256:"))
        return parse_digest(p, field, out->digest);

    bool is_token = take_prefix(&field, "token:");
    if (!is_token && !take_prefix(&field, "cert:"))
        return refuse(p, "the credential, in the fourth field, is not token:SECRET, sha256:HEX or "
                         "cert:NAME");
    if (field.size == 0)
        return refuse(p, "nothing follows %s", is_token ? "token:" : "cert:");
    if (!is_visible_ascii(field))
        return refuse(p, "the credential has a character other than visible ASCII, which %s",
                      is_token ? "a gRPC header cannot carry"
                               : "a certificate's names cannot hold");
    if (is_token) {
        srv_secret_digest(field.text, field.size, out->digest);
        return true;
    }

    char *key;
    if (!keep_text(p, field, "the certificate's name", &key))
        return false;
    srv_certificate_key(field.text, field.size, key);
    out->certificate_name = key;
    return true;
}

/* Files `grant` under the credential of an earlier line that equals `found`, or else a new one. */
static bool add_grant(parser *p, const srv_credential *found, srv_grant *grant) {
    srv_access *access = p->access;
    srv_credential *fresh = &access->credentials[access->credential_count];
    *fresh = *found;

    const char *name = fresh->certificate_name;
    topo_map *map = name ? &access->certificates : &p->tokens;
    const void *key = name ? (const void *)name : fresh->digest;
    size_t key_size = name ? strlen(name) : SRV_DIGEST_SIZE;

    srv_credential *credential = topo_map_get(map, key, key_size);
    if (credential && strcmp(credential->caller, found->caller) != 0)
        return refuse(p,
                      "line %zu gives the same credential to another name; callers who share one "
                      "cannot be told apart",
                      credential->first_line);
    if (!credential) {
        if (!topo_map_put(map, key, key_size, fresh))
            return topo_fail_memory(p->error);
        credential = fresh;
        access->credential_count++;
        if (!name)
            access->tokens[access->token_count++] = fresh;
    }
    grant->next = credential->grants;
    credential->grants = grant;
    return true;
}

static bool parse_line(parser *p, span line) {
    span fields[FIELD_COUNT];
    size_t count = split_fields(line, fields);
    if (count == 0)
        return true;
    if (count != FIELD_COUNT)
        return refuse(p,
                      "found %zu field%s, but a line has four, with spaces or tabs between them: "
                      "NAME ROLE JOB-GLOB CREDENTIAL",
                      count, count == 1 ? "" : "s");

    srv_grant *grant = TOPO_ARENA_NEW(&p->access->arena, srv_grant, 1);
    if (!grant)
        return topo_fail_memory(p->error);
    srv_credential credential = {.first_line = p->line};
    char *name, *glob;
    if (!parse_name(p, fields[NAME], &name) || !parse_role(p, fields[ROLE], &grant->role) ||
        !parse_glob(p, fields[GLOB], &glob) ||
        !parse_credential(p, fields[CREDENTIAL], &credential))
        return false;
    credential.caller = name;
    grant->glob = glob;
    return add_grant(p, &credential, grant);
}

/* Takes the first line off `rest`, which is not empty. */
static span take_line(span *rest) {
    const char *end = memchr(rest->text, '\n', rest->size);
    span line = {rest->text, end ? (size_t)(end - rest->text) : rest->size};
    size_t taken = line.size + (end != NULL);
    *rest = (span){rest->text + taken, rest->size - taken};
    return line;
}

static bool parse_lines(parser *p, span text) {
    /* A failed write leaves such a file, and taking it would turn every host out of its job. */
    if (text.size == 0)
        return refuse(p, "line 1: the file is empty; to admit nobody, leave a comment in it");

    size_t most = 0;
    span fields[FIELD_COUNT];
    for (span rest = text; rest.size > 0;)
        most += split_fields(take_line(&rest), fields) == FIELD_COUNT;

    srv_access *access = p->access;
    access->credentials = TOPO_ARENA_NEW(&access->arena, srv_credential, most);
    access->tokens = TOPO_ARENA_NEW(&access->arena, const srv_credential *, most);
    if (!access->credentials || !access->tokens)
        return topo_fail_memory(p->error);

    for (p->line = 1; text.size > 0; p->line++) {
        if (!parse_line(p, take_line(&text))) {
            topo_error_prefix(p->error, "line %zu", p->line);
            return false;
        }
    }
    return true;
}

srv_access *srv_access_parse(const char *text, size_t size, topo_error *error) {
    srv_access *access = srv_access_new(error);
    if (!access)
        return NULL;

    parser p = {.access = access, .error = error};
    bool ok = parse_lines(&p, (span){text, size});
    topo_map_fini(&p.tokens);
    if (!ok) {
        srv_access_unref(access);
        return NULL;
    }
    return access;
}

srv_access *srv_access_load(const char *path, topo_error *error) {
    topo_buf text = {0};
    if (!topo_read_text(path, MAX_FILE_SIZE, &text, error))
        return NULL;
    srv_access *access = srv_access_parse(topo_buf_text(&text), text.size, error);
    if (!access)
        topo_error_prefix(error, "%s", path);
    if (text.data)
        OPENSSL_cleanse(text.data, text.size);
    topo_buf_fini(&text);
    return access;
}
