/* What a Join request must be like. What passes is small enough to go into a presence record.
 *
 * The last two return a copy for srv_copy_free, without the fields that this daemon does not know;
 * or NULL, with INVALID_ARGUMENT or for want of memory. Any thread may call them.
 */
#pragma once

#include "base/error.h"
#include "server/membership/types.h"

/* Checks a host's name, and names `field` if it will not do. */
TOPO_MUST_USE bool srv_intake_name(const char *field, const char *name, topo_error *error);

/* `host` may be NULL. */
TOPO_MUST_USE bool srv_intake_check_host(const Topod__V1__Host *host, topo_error *error);

/* Of a stream's first message. */
TOPO_MUST_USE Topod__V1__Host *srv_intake_host(const Topod__V1__JoinRequest *request,
                                               topo_error *error);

TOPO_MUST_USE Topod__V1__WorkerReport *srv_intake_report(const Topod__V1__WorkerReport *report,
                                                         topo_error *error);
