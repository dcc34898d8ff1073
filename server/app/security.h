/* The certificates and the access file: loading them, reloading them, and the --insecure gate.
 * On the coordinator. */
#pragma once

#include "server/app/options.h"
#include "server/calls/calls.h"
#include "server/runtime/listener.h"

/* Each is NULL without its flag. */
typedef struct {
    rpc_tls *tls;
    srv_access *access;
} srv_security;

/* Into all zeros. Call fini even if it fails. */
TOPO_MUST_USE bool srv_security_load(srv_security *security, const srv_options *options,
                                     topo_error *error);
void srv_security_fini(srv_security *security);

/* Reads the files again and sends them to the loops. One that is bad is logged, and the old one
 * stays. */
void srv_security_reload(srv_security *security, const srv_options *options, srv_calls *calls);

/* Refuses a socket that others can reach while anyone could read or change the jobs. */
TOPO_MUST_USE bool srv_security_check_exposure(const srv_options *options, const srv_socket *socket,
                                               const char *flag, topo_error *error);
