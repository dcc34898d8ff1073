#include "client/lib/settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define DEFAULT_PORT 7433
#define TLS_SCHEME "tls://"
#define TOKEN_MAX 4096
#define BLANKS " \t\r\n"

const char *client_getenv(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *choose(client_settings *settings, const char *given, const char *variable) {
    const char *value = given ? given : client_getenv(variable);
    return value && *value ? topo_arena_strdup(&settings->arena, value) : NULL;
}

static char *trim(char *text) {
    text += strspn(text, BLANKS);
    for (size_t size = strlen(text); size > 0 && strchr(BLANKS, text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}

static bool add_target(client_settings *settings, const char *entry, topo_error *error) {
    rpc_address *target = &settings->targets[settings->target_count++];
    if (strncmp(entry, TLS_SCHEME, strlen(TLS_SCHEME)) == 0) {
        /* One such entry is enough: a token must not travel in the clear to the others. */
        settings->tls = true;
        entry += strlen(TLS_SCHEME);
    }
    if (strstr(entry, "://"))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "server \"%s\": write HOST:PORT, or " TLS_SCHEME "HOST:PORT", entry);
    if (!rpc_address_parse(entry, strlen(entry), DEFAULT_PORT, target, error)) {
        topo_error_prefix(error, "server");
        return false;
    }
    return target->port != 0 ||
           topo_fail(error, TOPO_INVALID_ARGUMENT,
                     "server \"%s\": give the port that the daemon's log names, not 0", entry);
}

static bool parse_servers(client_settings *settings, topo_error *error) {
    size_t most = 1;
    for (const char *at = settings->server; *at; at++)
        most += *at == ',';
    char *rest = topo_arena_strdup(&settings->arena, settings->server);
    settings->targets = TOPO_ARENA_NEW(&settings->arena, rpc_address, most);
    if (settings->arena.failed)
        return topo_fail_memory(error);
    for (char *entry; (entry = strsep(&rest, ","));) {
        entry = trim(entry);
        if (*entry && !add_target(settings, entry, error))
            return false;
    }
    return settings->target_count > 0 ||
           topo_fail(error, TOPO_INVALID_ARGUMENT, "server \"%s\" has no address; write HOST:PORT",
                     settings->server);
}

/* The messages say where the token came from, but never show it. */
static bool set_token(client_settings *settings, char *token, const char *source,
                      topo_error *error) {
    token = trim(token);
    if (!*token)
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "%s: the token is empty", source);
    if (strchr(token, '\n'))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "%s: there are several lines; give the token alone", source);
    for (const char *at = token; *at; at++)
        if (*at <= ' ' || *at > '~')
            return topo_fail(error, TOPO_INVALID_ARGUMENT,
                             "%s: character %td of the token is a space or not printable ASCII",
                             source, at - token + 1);
    if (strlen(token) > TOKEN_MAX)
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "%s: a token has at most %d bytes", source,
                         TOKEN_MAX);
    settings->authorization = topo_arena_printf(&settings->arena, "Bearer %s", token);
    return settings->authorization || topo_fail_memory(error);
}

static bool read_token(client_settings *settings, const char *path, topo_error *error) {
    topo_buf text = {0};
    char empty[] = "";
    bool ok = topo_read_text(path, 4 * TOKEN_MAX, &text, error) &&
              set_token(settings, text.data ? text.data : empty, path, error);
    topo_buf_fini(&text);
    return ok;
}

/* What the caller gave comes before the environment; on either side a token before a file. */
static bool choose_token(client_settings *settings, const client_options *options,
                         topo_error *error) {
    if (!options->token && options->token_file)
        return read_token(settings, options->token_file, error);
    char *token = choose(settings, options->token, "TOPOD_TOKEN");
    if (token)
        return set_token(settings, token, options->token ? "token" : "TOPOD_TOKEN", error);
    const char *path = options->token ? NULL : client_getenv("TOPOD_TOKEN_FILE");
    return !path || read_token(settings, path, error);
}

static bool choose_timeout(client_settings *settings, uint64_t given_ms, topo_error *error) {
    const char *text = client_getenv("TOPOD_TIMEOUT");
    settings->timeout_ms = given_ms ? given_ms : CLIENT_DEFAULT_TIMEOUT_MS;
    if (given_ms || !text)
        return true;
    return (topo_parse_duration(text, &settings->timeout_ms) && settings->timeout_ms > 0) ||
           topo_fail(error, TOPO_INVALID_ARGUMENT,
                     "TOPOD_TIMEOUT is \"%s\"; expected a time such as 30s, 500ms or 2m", text);
}

static bool choose_tls(client_settings *settings, const client_options *options,
                       topo_error *error) {
    settings->ca_file = choose(settings, options->ca_file, "TOPOD_CA");
    settings->cert_file = choose(settings, options->cert_file, "TOPOD_CERT");
    settings->key_file = choose(settings, options->key_file, "TOPOD_KEY");
    settings->server_name = choose(settings, options->server_name, "TOPOD_SERVER_NAME");
    settings->tls |= settings->ca_file || settings->cert_file;
    if (settings->arena.failed)
        return topo_fail_memory(error);
    return !settings->cert_file == !settings->key_file ||
           topo_fail(error, TOPO_INVALID_ARGUMENT,
                     "a client certificate and its key go together, but only the %s is given",
                     settings->cert_file ? "certificate" : "key");
}

static void choose_proxy(client_settings *settings) {
    char *path = choose(settings, NULL, CLIENT_PROXY_VARIABLE), *server = path;
    strsep(&server, " ");
    if (server && strcmp(server, settings->server) == 0)
        settings->proxy = path;
}

bool client_settings_init(client_settings *settings, const client_options *options,
                          topo_error *error) {
    *settings = (client_settings){.fail_fast = options->fail_fast};
    const char *server = choose(settings, options->server, "TOPOD_SERVER");
    settings->server = server ? server : CLIENT_DEFAULT_SERVER;
    choose_proxy(settings);
    bool ok = parse_servers(settings, error) && choose_token(settings, options, error) &&
              choose_timeout(settings, options->timeout_ms, error) &&
              choose_tls(settings, options, error);
    if (!ok)
        client_settings_fini(settings);
    return ok;
}

void client_settings_fini(client_settings *settings) {
    topo_arena_fini(&settings->arena);
}
