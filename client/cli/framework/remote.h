/* Talking to the daemon that the global options name. */
#pragma once

#include "client/cli/framework/context.h"
#include "topod/v1/topology_service.pb-c.h"

/* --rank and --device; --revision. Read the latter with cli_number(cli, "revision", 0). */
extern const cli_option cli_who_options[];
extern const cli_option cli_revision_options[];

/* The worker that --rank or --device names. If neither is given, `*out` is NULL, which is wrong
 * usage if one is `required`. */
TOPO_MUST_USE bool cli_who(cli_context *cli, bool required, Topod__V1__Worker **out);

/* Reads the argument at `index` as a revision. If there is none, `*out` is 0. */
TOPO_MUST_USE bool cli_revision_argument(cli_context *cli, size_t index, uint64_t *out);

/* --server, the TLS options, the token and --timeout, as far as the command line gave them. */
client_options cli_client_options(const cli_context *cli);

/* The client with those options. It is opened on first use and closed by main. NULL on failure. */
TOPO_MUST_USE client_handle *cli_client(cli_context *cli);

/* Calls the unary method that takes this type of request, and returns its reply in the arena, with
 * pages joined. NULL on failure. */
TOPO_MUST_USE void *cli_call(cli_context *cli, ProtobufCMessage *request);

/* GetJob. `revision` 0 is the newest. NULL on failure. */
TOPO_MUST_USE Topod__V1__Job *cli_get_job(cli_context *cli, char *name, uint64_t revision);

/* GetDevices, likewise. The reply's `devices` is not NULL. */
TOPO_MUST_USE Topod__V1__GetDevicesResponse *cli_get_devices(cli_context *cli, char *name,
                                                             uint64_t revision);

/* Fails because a reply lacks `what`, which a daemon always sends. */
#define cli_fail_reply(cli, what)                                                                  \
    topo_fail(&(cli)->error, TOPO_INTERNAL, "the daemon's reply holds no %s", what)
