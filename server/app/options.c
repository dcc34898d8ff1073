#include "server/app/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

typedef enum {
    SWITCH,
    TEXT,
    CHOICE,
    NUMBER,
    BYTES,
    DURATION
} value_kind;

typedef struct {
    const char *name; /* NULL for a heading */
    value_kind kind;
    size_t offset;
    const char *value;    /* as --help calls it; a CHOICE's are "a|b" */
    const char *fallback; /* the default, as it would be typed */
    const char *help;
    uint64_t least, most;
} option;

#define AT(field) offsetof(srv_options, field)
#define HEADING(text)                                                                              \
    { .help = (text) }
#define DAY_MS ((uint64_t)24 * 60 * 60 * 1000)
#define TIB ((uint64_t)1 << 40)

// clang-format off
static const option table[] = {
    HEADING("Listening"),
    {"listen", TEXT, AT(listen), "HOST:PORT", "127.0.0.1:7433",
     "gRPC. IPv6 as [::1]:7433; port 0 picks one"},
    {"health-listen", TEXT, AT(health_listen), "HOST:PORT", NULL,
     "Plaintext gRPC health alone, for kubelet"},
    {"http-listen", TEXT, AT(http_listen), "HOST:PORT", NULL,
     "/healthz, /readyz, /metrics and the page at /"},
    {"threads", NUMBER, AT(threads), "N", NULL,
     "Event loops (default: the CPUs that the cgroup allows, at most 8)", 1, 256},

    HEADING("Storage"),
    {"data-dir", TEXT, AT(data_dir), "DIR", NULL,
     "The SQLite store, created if absent (default: $XDG_STATE_HOME/topod)"},
    {"keep-revisions", NUMBER, AT(jobs.keep_revisions), "N", "100",
     "Revisions kept for each job, besides one that is running", 1, 10000},
    {"store", TEXT, AT(store), "etcd://H:P[,H:P...][/PREFIX]", NULL,
     "etcd instead, shared by any number of replicas"},
    {"store-ca", TEXT, AT(store_ca), "FILE", NULL, "The authorities of etcd's certificate; turns TLS on"},
    {"store-cert", TEXT, AT(store_cert), "FILE", NULL, "A client certificate for etcd"},
    {"store-key", TEXT, AT(store_key), "FILE", NULL, "Its key"},
    {"store-timeout", DURATION, AT(store_timeout_ms), "TIME", "9s",
     "How long a write to etcd may take", 100, DAY_MS},
    {"store-lease", DURATION, AT(store_lease_ms), "TIME", "10s",
     "How long a dead replica's hosts stay present", 1000, DAY_MS},

    HEADING("Security (SIGHUP reloads these files)"),
    {"tls-cert", TEXT, AT(tls_cert), "FILE", NULL, "The daemon's certificate and its chain, in PEM"},
    {"tls-key", TEXT, AT(tls_key), "FILE", NULL, "Its key"},
    {"tls-client-ca", TEXT, AT(tls_client_ca), "FILE", NULL, "The authorities of client certificates"},
    {"access-file", TEXT, AT(access_file), "FILE", NULL, "Lines of NAME ROLE JOB-GLOB CREDENTIAL"},
    {"insecure", SWITCH, AT(insecure), NULL, NULL,
     "Listen beyond loopback without both TLS and an access file"},

    HEADING("Hosts"),
    {"host-timeout", DURATION, AT(membership.host_timeout_ms), "TIME", "15s",
     "A host that is silent for so long is lost", 100, DAY_MS},
    {"grace-period", DURATION, AT(membership.grace_period_ms), "TIME", "30s",
     "A lost host that returns within this has its ranks back", 0, DAY_MS},

    HEADING("Stopping (on SIGTERM) and logging"),
    {"drain-delay", DURATION, AT(drain_delay_ms), "TIME", "0s",
     "How long to go on serving once health says NOT_SERVING", 0, DAY_MS},
    {"drain-timeout", DURATION, AT(drain_timeout_ms), "TIME", "10s",
     "How long then to wait for calls in progress", 0, DAY_MS},
    {"log-format", CHOICE, AT(log_format), "text|json", "text", "One line an event, on stderr"},
    {"log-level", CHOICE, AT(log_level), "debug|info|warning|error", "info",
     "The least that is logged; audit lines of changes are info"},

    HEADING("Limits"),
    {"max-connections", NUMBER, AT(max_connections), "N", "262144",
     "Lowered to fit the limit on open files", 1, UINT32_MAX},
    {"max-streams", NUMBER, AT(limits.max_streams), "N", "4096",
     "Calls open at once on a connection", 1, INT32_MAX},
    {"max-waiting-calls", NUMBER, AT(max_waiting_calls), "N", "262144",
     "Calls that wait for a job or its hosts", 1, UINT32_MAX},
    {"max-pending-changes", NUMBER, AT(jobs.max_pending_changes), "N", "4096",
     "Changes in progress", 1, UINT32_MAX},
    {"max-restore-bytes", BYTES, AT(jobs.max_restore_bytes), "SIZE", "1GiB",
     "What restores in progress hold in memory", 1024, TIB},
    {"max-header-bytes", BYTES, AT(limits.max_header_bytes), "SIZE", "16KiB",
     "A call's headers", 1024, 1 << 20},
    {"max-connection-bytes", BYTES, AT(limits.max_connection_bytes), "SIZE", "64MiB",
     "Requests and unread replies of one connection", 1 << 20, TIB},
    {"max-loop-bytes", BYTES, AT(limits.max_server_bytes), "SIZE", "256MiB",
     "The same for all of one event loop's connections", 1 << 20, TIB},
    {"handshake-timeout", DURATION, AT(limits.handshake_timeout_ms), "TIME", "20s",
     "From connecting to the end of the TLS and HTTP/2 handshakes", 1, DAY_MS},
    {"request-timeout", DURATION, AT(limits.request_timeout_ms), "TIME", "60s",
     "For one request to arrive", 1, DAY_MS},

    HEADING("Other"),
    {"help", SWITCH, AT(help), NULL, NULL, "Print this"},
    {"version", SWITCH, AT(version), NULL, NULL, "Print the version"},
};
// clang-format on

static bool parse_switch(const char *text, bool *out) {
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < TOPO_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *out = i % 2;
            return true;
        }
    }
    return false;
}

static bool is_choice(const char *text, const char *choices) {
    for (size_t length; *choices; choices += length + (choices[length] == '|')) {
        length = strcspn(choices, "|");
        if (strlen(text) == length && strncmp(text, choices, length) == 0)
            return true;
    }
    return false;
}

static bool parse_bytes(const char *text, uint64_t *out) {
    static const char *const units[] = {"", "KiB", "MiB", "GiB"};
    size_t digits = strspn(text, "0123456789");
    for (size_t i = 0; i < TOPO_COUNT(units); i++)
        if (strcasecmp(text + digits, units[i]) == 0)
            return topo_parse_u64(text, digits, out) &&
                   !__builtin_mul_overflow(*out, (uint64_t)1 << 10 * i, out);
    return false;
}

static bool set_number(const option *flag, const char *text, uint64_t *out, topo_error *error) {
    bool parsed = flag->kind == DURATION ? topo_parse_duration(text, out)
                  : flag->kind == BYTES  ? parse_bytes(text, out)
                                         : topo_parse_u64(text, strlen(text), out);
    if (parsed && *out >= flag->least && *out <= flag->most)
        return true;
    const char *what = flag->kind == DURATION ? "a time such as 15s"
                       : flag->kind == BYTES  ? "a size such as 64MiB"
                                              : "a number";
    return topo_fail(error, TOPO_INVALID_ARGUMENT,
                     "\"%s\" is not %s from %" PRIu64 " to %" PRIu64 "%s", text, what, flag->least,
                     flag->most,
                     flag->kind == DURATION ? " ms"
                     : flag->kind == BYTES  ? " bytes"
                                            : "");
}

static bool set(srv_options *out, const option *flag, const char *text, topo_error *error) {
    void *field = (char *)out + flag->offset;
    if (flag->kind == SWITCH)
        return parse_switch(text, field) ||
               topo_fail(error, TOPO_INVALID_ARGUMENT, "\"%s\" is neither true nor false", text);
    if (flag->kind != TEXT && flag->kind != CHOICE)
        return set_number(flag, text, field, error);
    *(const char **)field = text;
    return (flag->kind == CHOICE ? is_choice(text, flag->value) : *text) ||
           topo_fail(error, TOPO_INVALID_ARGUMENT, "\"%s\" is not %s", text, flag->value);
}

static bool set_from_environment(srv_options *out, const option *flag, topo_error *error) {
    /* Images and charts set TOPOD_VERSION for reasons of their own. */
    if (flag->offset == AT(help) || flag->offset == AT(version))
        return true;
    char variable[64];
    snprintf(variable, sizeof variable, "TOPOD_%s", flag->name);
    for (char *at = variable; *at; at++)
        *at = *at == '-' ? '_' : (char)toupper(*at);
    const char *text = getenv(variable);
    if (!text || !*text)
        text = flag->fallback;
    if (!text || set(out, flag, text, error))
        return true;
    topo_error_prefix(error, "%s", variable);
    return false;
}

static const option *find(const char *word, topo_error *error) {
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    const char *bare = name + strspn(name, "-"), *nearest = NULL;
    size_t least = 4;
    for (const option *flag = table; flag < table + TOPO_COUNT(table); flag++) {
        if (flag->name && bare == name + 2 && strcmp(bare, flag->name) == 0)
            return flag;
        size_t distance = flag->name ? topo_edit_distance(bare, flag->name) : SIZE_MAX;
        if (distance < least) {
            least = distance;
            nearest = flag->name;
        }
    }
    if (nearest)
        topo_error_set(error, TOPO_INVALID_ARGUMENT, "there is no flag %s; did you mean --%s?",
                       name, nearest);
    else
        topo_error_set(error, TOPO_INVALID_ARGUMENT, "there is no flag %s", name);
    return NULL;
}

static bool set_from_arguments(srv_options *out, int argc, char **argv, topo_error *error) {
    for (int i = 1; i < argc; i++) {
        const option *flag = find(strcmp(argv[i], "-h") == 0 ? "--help" : argv[i], error);
        if (!flag)
            return false;
        const char *equals = strchr(argv[i], '=');
        if (!equals && flag->kind != SWITCH &&
            (i + 1 == argc || strncmp(argv[i + 1], "--", 2) == 0))
            return topo_fail(error, TOPO_INVALID_ARGUMENT, "--%s needs a value: %s", flag->name,
                             flag->value);
        if (!set(out, flag,
                 equals                 ? equals + 1
                 : flag->kind == SWITCH ? "true"
                                        : argv[++i],
                 error)) {
            topo_error_prefix(error, "--%s", flag->name);
            return false;
        }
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

bool srv_options_parse(srv_options *out, int argc, char **argv, topo_error *error) {
    *out = (srv_options){0};
    for (const option *flag = table; flag < table + TOPO_COUNT(table); flag++)
        if (flag->name && !set_from_environment(out, flag, error))
            return false;
    return set_from_arguments(out, argc, argv, error) && check_together(out, error);
}

void srv_options_print_help(FILE *out) {
    fputs("Usage: topod [FLAG...]\n\n"
          "The topology service of an ML cluster: it tells workers their rank, groups and shards.\n"
          "Each flag is also an environment variable: --data-dir is TOPOD_DATA_DIR.\n",
          out);
    for (const option *flag = table; flag < table + TOPO_COUNT(table); flag++) {
        if (!flag->name) {
            fprintf(out, "\n%s:\n", flag->help);
            continue;
        }
        fprintf(out, "  --%s%s%s\n        %s", flag->name, flag->value ? " " : "",
                flag->value ? flag->value : "", flag->help);
        if (flag->fallback)
            fprintf(out, " (default: %s)", flag->fallback);
        fputc('\n', out);
    }
    fputs("\nExamples:\n"
          "  topod\n"
          "  topod --listen [::]:7433 --tls-cert cert.pem --tls-key key.pem --access-file access\n"
          "  topod --store etcd://etcd1:2379,etcd2:2379,etcd3:2379/topod\n",
          out);
}
