/* The daemon's flags. One table drives the command line, the environment and --help. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "rpc/limits.h"
#include "server/membership/membership.h"

/* Strings point into argv or the environment, and are NULL where a flag was not given. */
typedef struct {
    const char *listen, *health_listen, *http_listen;
    bool insecure;
    uint64_t threads;

    const char *data_dir;
    const char *store, *store_ca, *store_cert, *store_key;
    uint64_t store_timeout_ms;
    srv_job_limits jobs;

    const char *tls_cert, *tls_key, *tls_client_ca, *access_file, *allow_group;

    srv_membership_options membership;
    uint64_t drain_delay_ms, drain_timeout_ms;
    const char *log_format, *log_level;

    uint64_t max_connections, max_waiting_calls;
    rpc_limits limits;

    bool help, version;
} srv_options;

/* Fills in `out` from the defaults, then the environment, then the words after the program's name.
 * A failure is wrong usage. */
TOPO_MUST_USE bool srv_options_parse(srv_options *out, char **words, topo_error *error);

void srv_options_print_help(FILE *out);
