/* A client's options, completed from the environment and checked. */
#pragma once

#include "client/lib/client.h"
#include "rpc/address.h"

typedef struct {
    topo_arena arena; /* holds everything below */
    const char *server;
    rpc_address *targets; /* a name may stand for several endpoints */
    size_t target_count;
    const char *proxy; /* the socket of a launcher that leads to `server`, or NULL */
    bool tls;
    const char *ca_file, *cert_file, *key_file, *server_name; /* each may be NULL */
    const char *authorization;                                /* "Bearer TOKEN", or NULL */
    uint64_t timeout_ms;
    bool fail_fast;
} client_settings;

/* On failure there is nothing to free. */
TOPO_MUST_USE bool client_settings_init(client_settings *settings, const client_options *options,
                                        topo_error *error);
void client_settings_fini(client_settings *settings);

/* The value of a variable, or NULL if it is unset or empty. */
const char *client_getenv(const char *name);
