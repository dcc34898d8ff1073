/* etcd://HOST[:PORT][,HOST[:PORT]...][/PREFIX] */
#pragma once

#include "base/error.h"
#include "rpc/address.h"

#define STORE_MEMBERS_MAX 16
#define STORE_PREFIX_MAX 200

typedef struct {
    rpc_address members[STORE_MEMBERS_MAX];
    size_t member_count;
    /* What every key begins with: "/PREFIX/@". A prefix has no "@", so the keys of one never lie
     * among those of another. */
    char root[STORE_PREFIX_MAX + sizeof "//@"];
} store_url;

/* The port is 2379 and the prefix "topod" unless they are given. Fails with INVALID_ARGUMENT. */
TOPO_MUST_USE bool store_url_parse(const char *text, store_url *out, topo_error *error);
