/* The certificates and the access file: loading them, reloading them, and the --insecure gate.
 * On the coordinator. */
#pragma once

#include "server/runtime/listener.h"

/* Sets core->tls and core->access from the flags. */
TOPO_MUST_USE bool srv_security_load(srv_core *core, topo_error *error);

/* Reads the files again and sends them to the loops. One that is bad is logged, and the old one
 * stays. */
void srv_security_reload(srv_core *core);

/* Refuses a socket that others can reach while anyone could read or change the jobs. */
TOPO_MUST_USE bool srv_security_check_exposure(const srv_options *options, const srv_socket *socket,
                                               const char *flag, topo_error *error);
