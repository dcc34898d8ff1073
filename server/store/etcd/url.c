#include "server/store/etcd/url.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define SCHEME "etcd://"
#define DEFAULT_PORT 2379
#define DEFAULT_PREFIX "topod"

static bool parse_members(const char *text, const char *end, store_url *out, topo_error *error) {
    for (out->member_count = 0; text <= end; out->member_count++) {
        size_t size = strcspn(text, ",/");
        if (size == 0 || *text == ':')
            return topo_fail(error, TOPO_INVALID_ARGUMENT, "a member of etcd has no host");
        if (out->member_count == STORE_MEMBERS_MAX)
            return topo_fail(error, TOPO_INVALID_ARGUMENT, "it names more than %d members of etcd",
                             STORE_MEMBERS_MAX);
        if (!rpc_address_parse(text, size, DEFAULT_PORT, &out->members[out->member_count], error))
            return false;
        text += size + 1;
    }
    return true;
}

static bool parse_prefix(const char *text, store_url *out, topo_error *error) {
    text += strspn(text, "/");
    if (!*text)
        text = DEFAULT_PREFIX;
    size_t size = strlen(text);
    while (text[size - 1] == '/')
        size--;
    bool plain = size <= STORE_PREFIX_MAX;
    for (size_t i = 0; i < size; i++)
        plain = plain && (isalnum((unsigned char)text[i]) || strchr("-_./", text[i]));
    if (!plain)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "a prefix is at most %d letters, digits and any of - _ . /",
                         STORE_PREFIX_MAX);
    snprintf(out->root, sizeof out->root, "/%.*s/@", (int)size, text);
    return true;
}

static bool parse(const char *text, store_url *out, topo_error *error) {
    if (strncmp(text, SCHEME, strlen(SCHEME)) != 0 || strstr(text + strlen(SCHEME), "://"))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "write it as " SCHEME "HOST:PORT[,HOST:PORT...][/PREFIX]; for TLS, add "
                         "--store-ca");
    const char *members = text + strlen(SCHEME), *end = members + strcspn(members, "/");
    return parse_members(members, end, out, error) && parse_prefix(end, out, error);
}

bool store_url_parse(const char *text, store_url *out, topo_error *error) {
    /* Not quoted, because it may hold a password. */
    if (strchr(text, '@'))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "the store's URL cannot have \"@\"; to authenticate to etcd, use "
                         "--store-cert and --store-key");
    if (parse(text, out, error))
        return true;
    topo_error_prefix(error, "the store \"%s\"", text);
    return false;
}
