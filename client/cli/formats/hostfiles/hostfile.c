#include "client/cli/formats/hostfiles/hostfile.h"

#include <strings.h>

#include "base/text.h"
#include "client/cli/formats/hostfiles/hosts.h"
#include "client/cli/formats/hostfiles/lines.h"
#include "topology/hostlist.h"

typedef struct entry {
    struct entry *next;
    const char *name;
    size_t line;
    uint32_t slots; /* 0 for a bare name */
    uint32_t mentions;
} entry;

typedef struct {
    cli_context *cli;
    cli_lines lines;
    topo_map by_name;
    entry *first, **tail;
} parser;

static bool parse_count(cli_context *cli, const char *what, const char *text, uint32_t *out) {
    uint64_t count;
    if (*out)
        return cli_fail(cli, "%s is given twice", what);
    if (!topo_parse_u64(text, strlen(text), &count) || count < 1 || count > TOPO_MAX_RANKS)
        return cli_fail(cli, "%s must be a whole number from 1 to %u", what, TOPO_MAX_RANKS);
    *out = (uint32_t)count;
    return true;
}

/* Cuts "user@name:4" down to the name. An IPv6 address takes a count only in brackets. */
static bool parse_name(cli_context *cli, char **name, uint32_t *slots) {
    char *user_end = strrchr(*name, '@');
    if (user_end)
        *name = user_end + 1;
    char *colon = strchr(*name, ':'), *bracket = strchr(*name, ']');
    if (**name == '[' && colon && colon < bracket && (!bracket[1] || bracket[1] == ':')) {
        ++*name;
        *bracket = '\0';
        colon = bracket[1] ? bracket + 1 : NULL;
    } else if (colon && strchr(colon + 1, ':')) {
        colon = NULL;
    }
    if (colon)
        *colon = '\0';
    if (strpbrk(*name, "=;\"'"))
        return cli_fail(cli, "a line starts with a host's name, as in \"gpu1 slots=8\"");
    return topo_host_name_check(*name, &cli->error) &&
           (!colon || parse_count(cli, "slots", colon + 1, slots));
}

static bool parse_settings(parser *p, uint32_t *slots) {
    uint32_t most = 0;
    for (char *key; (key = cli_lines_word(&p->lines));) {
        const char *value = cli_word_value(key);
        bool is_most = strcasecmp(key, "max-slots") == 0 || strcasecmp(key, "max_slots") == 0;
        if (!value || (!is_most && strcasecmp(key, "slots") != 0))
            return cli_fail(p->cli,
                            "\"%.100s\" is not understood; write NAME, NAME:N or "
                            "NAME slots=N [max-slots=N]",
                            key);
        if (!parse_count(p->cli, key, value, is_most ? &most : slots))
            return false;
    }
    if (most && *slots > most)
        return cli_fail(p->cli, "slots is more than max-slots");
    if (!*slots)
        *slots = most; /* as in Open MPI */
    return true;
}

static bool parse_line(parser *p) {
    char *name = cli_lines_word(&p->lines);
    uint32_t slots = 0;
    if (!name)
        return true;
    if (!parse_name(p->cli, &name, &slots) || !parse_settings(p, &slots))
        return false;
    entry *host = cli_host_map_get(&p->by_name, name, strlen(name));
    if (host && (slots || host->slots))
        return cli_fail(p->cli, "%s is on line %zu too; give a host its slots on one line", name,
                        host->line);
    if (!host) {
        if (p->by_name.count == TOPO_MAX_RANKS)
            return cli_fail(p->cli, "a job has at most %u devices", TOPO_MAX_RANKS);
        host = *p->tail = CLI_NEW(p->cli, entry, 1);
        *host = (entry){NULL, name, p->lines.number, slots};
        p->tail = &host->next;
        cli_host_map_put(p->cli, &p->by_name, name, strlen(name), host);
    }
    host->mentions++;
    return true;
}

static bool set_hosts(const parser *p, uint32_t devices_per_host, Topod__V1__JobSpec *spec) {
    if (!p->first)
        return cli_fail(p->cli, "lists no host");
    cli_listed_host *hosts = CLI_NEW(p->cli, cli_listed_host, p->by_name.count), *out = hosts;
    for (const entry *host = p->first; host; host = host->next, out++) {
        out->name = host->name;
        out->devices = host->mentions > 1 ? host->mentions : host->slots;
        if (!out->devices && !(out->devices = devices_per_host))
            return cli_fail(p->cli,
                            "line %zu: how many devices has %s? Give --devices-per-host N, "
                            "or write \"%s slots=N\"",
                            host->line, host->name, host->name);
    }
    cli_set_hosts(p->cli, spec, hosts, p->by_name.count);
    return true;
}

bool cli_hostfile_parse(cli_context *cli, const char *text, uint32_t devices_per_host,
                        Topod__V1__JobSpec *spec) {
    parser p = {cli, {cli, text}, .tail = &p.first};
    bool ok = true;
    while (ok && cli_lines_next(&p.lines))
        ok = parse_line(&p) || cli_lines_blame(&p.lines);
    ok = ok && set_hosts(&p, devices_per_host, spec);
    topo_map_fini(&p.by_name);
    return ok;
}
