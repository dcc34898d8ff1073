#include "server/app/options.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cmdline/option.h"

typedef struct {
    cli_option option;
    size_t offset;
    const char *fallback; /* the default, as it would be typed */
    const char *heading;  /* that --help prints before it */
} flag;

#define AT(field) offsetof(srv_options, field)
#define DAY_MS ((uint64_t)24 * 60 * 60 * 1000)
#define TIB ((uint64_t)1 << 40)

// clang-format off
static const flag flags[] = {
    {{"listen", CLI_TEXT, "HOST:PORT", "gRPC. IPv6 as [::1]:7433; port 0 picks one"},
     AT(listen), "127.0.0.1:7433", .heading = "Listening"},
    {{"health-listen", CLI_TEXT, "HOST:PORT", "Plaintext gRPC health alone, for kubelet"},
     AT(health_listen)},
    {{"http-listen", CLI_TEXT, "HOST:PORT", "/healthz, /readyz, /metrics and the page at /"},
     AT(http_listen)},
    {{"threads", CLI_NUMBER, "N",
      "Event loops (default: the CPUs that the cgroup allows, at most 8)", .least = 1, .most = 256},
     AT(threads)},

    {{"data-dir", CLI_PATH, "DIR",
      "The SQLite store, created if absent (default: $XDG_STATE_HOME/topod)"},
     AT(data_dir), .heading = "Storage"},
    {{"keep-revisions", CLI_NUMBER, "N",
      "Revisions kept for each job, besides one that is running", .least = 1, .most = 10000},
     AT(jobs.keep_revisions), "100"},
    {{"keep-deleted-jobs", CLI_COUNT, "N",
      "Deleted names whose revisions would go on from their own last"},
     AT(jobs.keep_deleted_jobs), "1000"},
    {{"store", CLI_TEXT, "etcd://H:P[,H:P...][/PREFIX]",
      "etcd instead, shared by any number of replicas"}, AT(store)},
    {{"store-ca", CLI_PATH, "FILE", "The authorities of etcd's certificate; turns TLS on"},
     AT(store_ca)},
    {{"store-cert", CLI_PATH, "FILE", "A client certificate for etcd"}, AT(store_cert)},
    {{"store-key", CLI_PATH, "FILE", "Its key"}, AT(store_key)},
    {{"store-timeout", CLI_DURATION, "TIME", "How long a write to etcd may take",
      .least = 100, .most = DAY_MS}, AT(store_timeout_ms), "9s"},
    {{"store-lease", CLI_DURATION, "TIME", "How long a dead replica's hosts stay present",
      .least = 1000, .most = DAY_MS}, AT(membership.lease_ms), "10s"},

    {{"tls-cert", CLI_PATH, "FILE", "The daemon's certificate and its chain, in PEM"},
     AT(tls_cert), .heading = "Security (a change is taken up within seconds, or on SIGHUP)"},
    {{"tls-key", CLI_PATH, "FILE", "Its key"}, AT(tls_key)},
    {{"tls-client-ca", CLI_PATH, "FILE", "The authorities of client certificates"},
     AT(tls_client_ca)},
    {{"access-file", CLI_PATH, "FILE", "Lines of NAME ROLE JOB-GLOB CREDENTIAL"}, AT(access_file)},
    {{"allow-group", CLI_TEXT, "GROUP",
      "With neither of those two, admit its members besides root and the daemon's user"},
     AT(allow_group)},
    {{"insecure", CLI_FLAG, NULL,
      "Admit all users, and listen beyond loopback without TLS and an access file"},
     AT(insecure)},

    {{"host-timeout", CLI_DURATION, "TIME", "A host that is silent for so long is lost",
      .least = 100, .most = DAY_MS}, AT(membership.host_timeout_ms), "15s", .heading = "Hosts"},
    {{"grace-period", CLI_DURATION, "TIME",
      "A lost host that returns within this has its ranks back", .least = 0, .most = DAY_MS},
     AT(membership.grace_period_ms), "30s"},

    {{"drain-delay", CLI_DURATION, "TIME",
      "How long to go on serving once health says NOT_SERVING", .least = 0, .most = DAY_MS},
     AT(drain_delay_ms), "0s", .heading = "Stopping (on SIGTERM) and logging"},
    {{"drain-timeout", CLI_DURATION, "TIME", "How long then to wait for calls in progress",
      .least = 0, .most = DAY_MS}, AT(drain_timeout_ms), "10s"},
    {{"log-format", CLI_CHOICE, "text|json", "One line an event, on stderr"},
     AT(log_format), "text"},
    {{"log-level", CLI_CHOICE, "debug|info|warning|error",
      "The least that is logged; audit lines of changes are info"}, AT(log_level), "info"},

    {{"max-connections", CLI_COUNT, "N", "Lowered to fit the limit on open files"},
     AT(max_connections), "262144", .heading = "Limits"},
    {{"max-streams", CLI_NUMBER, "N", "Calls open at once on a connection",
      .least = 1, .most = INT32_MAX}, AT(limits.max_streams), "4096"},
    {{"max-waiting-calls", CLI_COUNT, "N", "Calls that wait for a job or its hosts"},
     AT(max_waiting_calls), "262144"},
    {{"max-jobs", CLI_COUNT, "N", "Jobs that exist at once"}, AT(jobs.max_jobs), "100000"},
    {{"max-pending-changes", CLI_COUNT, "N", "Changes in progress"},
     AT(jobs.max_pending_changes), "4096"},
    {{"max-restore-bytes", CLI_BYTES, "SIZE", "What restores in progress hold in memory",
      .least = 1024, .most = TIB}, AT(jobs.max_restore_bytes), "1GiB"},
    {{"max-header-bytes", CLI_BYTES, "SIZE", "A call's headers",
      .least = 1024, .most = 1 << 20}, AT(limits.max_header_bytes), "16KiB"},
    {{"max-connection-bytes", CLI_BYTES, "SIZE", "Requests and unread replies of one connection",
      .least = 1 << 20, .most = TIB}, AT(limits.max_connection_bytes), "64MiB"},
    {{"max-loop-bytes", CLI_BYTES, "SIZE", "The same for all of one event loop's connections",
      .least = 1 << 20, .most = TIB}, AT(limits.max_server_bytes), "256MiB"},
    {{"handshake-timeout", CLI_DURATION, "TIME",
      "From connecting to the end of the TLS and HTTP/2 handshakes", .least = 1, .most = DAY_MS},
     AT(limits.handshake_timeout_ms), "20s"},
    {{"request-timeout", CLI_DURATION, "TIME", "For one request to arrive",
      .least = 1, .most = DAY_MS}, AT(limits.request_timeout_ms), "60s"},

    {{"help", CLI_FLAG, NULL, "Print this", 'h'}, AT(help), .heading = "Other"},
    {{"version", CLI_FLAG, NULL, "Print the version"}, AT(version)},
};
// clang-format on

static const cli_option *option_at(const void *unused, size_t index) {
    (void)unused;
    return index < TOPO_COUNT(flags) ? &flags[index].option : NULL;
}

static void set(srv_options *out, const cli_setting *setting) {
    void *field = (char *)out + TOPO_CONTAINER_OF(setting->option, const flag, option)->offset;
    cli_option_kind kind = setting->option->kind;
    if (kind == CLI_FLAG)
        *(bool *)field = setting->number;
    else if (kind == CLI_TEXT || kind == CLI_PATH || kind == CLI_CHOICE)
        *(const char **)field = setting->text;
    else
        *(uint64_t *)field = setting->number;
}

static bool set_from_environment(srv_options *out, const flag *row, topo_error *error) {
    /* Images and charts set TOPOD_VERSION for reasons of their own. */
    if (row->offset == AT(help) || row->offset == AT(version))
        return true;
    char variable[64];
    snprintf(variable, sizeof variable, "TOPOD_%s", row->option.name);
    for (char *at = variable; *at; at++)
        *at = *at == '-' ? '_' : (char)toupper(*at);
    char *text = getenv(variable);
    if (!text || !*text)
        text = (char *)row->fallback;
    cli_setting setting;
    if (text && !cli_option_read(&row->option, text, variable, &setting, error))
        return false;
    if (text)
        set(out, &setting);
    return true;
}

static bool set_from_arguments(srv_options *out, char **words, topo_error *error) {
    for (char **at = words; *at; at++) {
        cli_setting setting;
        if (!cli_is_option(*at))
            return topo_fail(error, TOPO_INVALID_ARGUMENT, "unexpected argument \"%s\"", *at);
        if (!cli_option_take((cli_option_set){option_at}, &at, &setting, error))
            return false;
        set(out, &setting);
    }
    return true;
}

static bool check_together(const srv_options *options, topo_error *error) {
    const char *complaint = NULL;
    if (!options->tls_cert != !options->tls_key)
        complaint = "--tls-cert and --tls-key go together; give both";
    else if (options->tls_client_ca && !options->tls_cert)
        complaint = "--tls-client-ca needs --tls-cert and --tls-key";
    else if (!options->store_cert != !options->store_key)
        complaint = "--store-cert and --store-key go together; give both";
    else if ((options->store_ca || options->store_cert) && !options->store)
        complaint = "--store-ca and --store-cert are for etcd; give --store too";
    return !complaint || topo_fail(error, TOPO_INVALID_ARGUMENT, "%s", complaint);
}

bool srv_options_parse(srv_options *out, char **words, topo_error *error) {
    *out = (srv_options){0};
    for (const flag *row = flags; row < flags + TOPO_COUNT(flags); row++)
        if (!set_from_environment(out, row, error))
            return false;
    return set_from_arguments(out, words, error) && check_together(out, error);
}

void srv_options_print_help(FILE *out) {
    fputs("Usage: topod [FLAG...]\n\n"
          "The topology service of an ML cluster: it tells workers their rank, groups and shards.\n"
          "Each flag is also an environment variable: --data-dir is TOPOD_DATA_DIR.\n",
          out);
    for (const flag *row = flags; row < flags + TOPO_COUNT(flags); row++) {
        const cli_option *option = &row->option;
        if (row->heading)
            fprintf(out, "\n%s:\n", row->heading);
        fprintf(out, "  --%s%s%s\n        %s", option->name, option->value ? " " : "",
                option->value ? option->value : "", option->help);
        if (row->fallback)
            fprintf(out, " (default: %s)", row->fallback);
        fputc('\n', out);
    }
    fputs("\nExamples:\n"
          "  topod\n"
          "  topod --listen [::]:7433 --tls-cert cert.pem --tls-key key.pem --access-file access\n"
          "  topod --store etcd://etcd1:2379,etcd2:2379,etcd3:2379/topod\n",
          out);
}
