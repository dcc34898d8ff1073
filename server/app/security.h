/* The certificates and the access rules that the flags ask for, and the --insecure gate. */
#pragma once

#include "server/app/options.h"
#include "server/calls/calls.h"
#include "server/runtime/listener.h"

typedef struct {
    rpc_tls *tls;       /* NULL for plaintext */
    srv_access *access; /* NULL if every caller is an operator */
    uint64_t stamp;     /* from just before they were read */
} srv_security;

/* Into all zeros. Call fini even if it fails. This and the next three may block. */
TOPO_MUST_USE bool srv_security_load(srv_security *security, const srv_options *options,
                                     topo_error *error);

/* Each replaces its part, or fails and leaves it. */
TOPO_MUST_USE bool srv_security_load_tls(srv_security *security, const srv_options *options,
                                         topo_error *error);
TOPO_MUST_USE bool srv_security_load_access(srv_security *security, const srv_options *options,
                                            topo_error *error);

/* A number that changes when the files do, or the members of --allow-group. */
uint64_t srv_security_stamp(const srv_options *options);

/* A copy, with references of its own. */
srv_security srv_security_share(const srv_security *security);

/* Leaves all zeros. */
void srv_security_fini(srv_security *security);

/* Refuses a socket that others can reach while anyone could read or change the jobs. */
TOPO_MUST_USE bool srv_security_check_exposure(const srv_options *options, const srv_socket *socket,
                                               const char *flag, topo_error *error);
