#include "client/cli/formats/hostfiles/hostfile.h"

#include <strings.h>

#include "base/text.h"
#include "client/cli/formats/hostfiles/hosts.h"
#include "client/cli/formats/hostfiles/lines.h"
#include "client/cli/support/alloc.h"
#include "topology/hostlist.h"

#define UNSAID UINT32_MAX

#define refuse(p, ...) topo_fail((p)->error, TOPO_INVALID_ARGUMENT, __VA_ARGS__)

typedef struct entry {
    struct entry *next;
    const char *name;
    size_t line;
    uint32_t slots; /* UNSAID for a bare name */
    uint32_t mentions;
} entry;

typedef struct {
    topo_arena *arena;
    topo_error *error;
    topo_map by_name;
    entry *first, **tail;
} parser;

static const char *const slots_keys[] = {"slots", "count", "cpu", NULL};
static const char *const most_keys[] = {"max-slots", "max_slots", "slots-max", "slots_max", NULL};
/* These tell MPI how to reach a host or bind its processes, and say nothing of its devices. */
static const char *const dropped_keys[] = {"ifhn",      "user",      "binding",  "port",
                                           "user-name", "user_name", "username", NULL};

static bool is_among(const char *key, const char *const *keys) {
    while (*keys && strcasecmp(key, *keys) != 0)
        keys++;
    return *keys;
}

static bool parse_count(const parser *p, const char *what, const char *text, uint32_t *out) {
    uint64_t count;
    if (*out != UNSAID)
        return refuse(p, "%s is given twice", what);
    if (!topo_parse_u64(text, strlen(text), &count) || count > TOPO_MAX_RANKS)
        return refuse(p, "%s must be a whole number from 0 to %u", what, TOPO_MAX_RANKS);
    *out = (uint32_t)count;
    return true;
}

/* Cuts "user@name:4" down to the name. An IPv6 address takes a count only in brackets. */
static bool parse_name(const parser *p, char **name, uint32_t *slots) {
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
        return refuse(p, "a host's name comes first, as in \"gpu1 slots=8\"");
    return topo_host_name_check(*name, p->error) &&
           (!colon || parse_count(p, "slots", colon + 1, slots));
}

static bool parse_settings(const parser *p, cli_lines *lines, uint32_t *slots) {
    uint32_t most = UNSAID;
    for (char *key; (key = cli_lines_word(lines));) {
        const char *value = cli_word_value(key);
        if (value && is_among(key, dropped_keys))
            continue;
        if (!value || (!is_among(key, slots_keys) && !is_among(key, most_keys)))
            return refuse(p,
                          "\"%.100s\" is not understood; write NAME, NAME:N or "
                          "NAME slots=N [max-slots=N]",
                          key);
        if (!parse_count(p, key, value, is_among(key, most_keys) ? &most : slots))
            return false;
    }
    /* As in Open MPI, a limit of 0 is none, and any other stands in for the slots. */
    if (most != 0 && *slots == UNSAID)
        *slots = most;
    return most == 0 || *slots <= most || refuse(p, "slots is more than max-slots");
}

static bool add_host(parser *p, const char *name, size_t line, uint32_t slots) {
    if (p->by_name.count == TOPO_MAX_RANKS)
        return refuse(p, "a job has at most %u devices", TOPO_MAX_RANKS);
    entry *host = *p->tail = CLI_ARENA_NEW(p->arena, entry, 1);
    *host = (entry){NULL, name, line, slots, 1};
    p->tail = &host->next;
    cli_host_map_put(p->arena, &p->by_name, name, strlen(name), host);
    return true;
}

static bool parse_line(parser *p, cli_lines *lines) {
    char *name = cli_lines_word(lines);
    uint32_t slots = UNSAID;
    if (!name)
        return true;
    if (!parse_name(p, &name, &slots) || !parse_settings(p, lines, &slots))
        return false;
    entry *host = cli_host_map_get(&p->by_name, name, strlen(name));
    if (!host)
        return add_host(p, name, lines->number, slots);
    host->mentions++;
    return (slots == UNSAID && host->slots == UNSAID) ||
           refuse(p, "%s is on line %zu too; give a host its slots on one line", name, host->line);
}

static bool set_hosts(const parser *p, uint32_t devices_per_host, Topod__V1__JobSpec *spec) {
    cli_listed_host *hosts = CLI_ARENA_NEW(p->arena, cli_listed_host, p->by_name.count);
    size_t count = 0;
    for (const entry *host = p->first; host; host = host->next) {
        if (host->slots == UNSAID && !devices_per_host && host->mentions == 1)
            return refuse(p,
                          "line %zu: how many devices has %s? Give --devices-per-host N, "
                          "or write \"%s slots=N\"",
                          host->line, host->name, host->name);
        /* PBS repeats a name for each core or MPI process, and those need not be devices. */
        uint32_t unsaid = devices_per_host ? devices_per_host : host->mentions;
        if (host->slots > 0)
            hosts[count++] =
                (cli_listed_host){host->name, host->slots == UNSAID ? unsaid : host->slots};
    }
    if (count == 0)
        return refuse(p, "lists no host%s", p->first ? " that has a slot" : "");
    cli_set_hosts(p->arena, spec, hosts, count);
    return true;
}

bool cli_hostfile_parse(const char *text, uint32_t devices_per_host, Topod__V1__JobSpec *spec,
                        topo_arena *arena, topo_error *error) {
    parser p = {arena, error, .tail = &p.first};
    cli_lines lines = {arena, text};
    bool ok = true;
    while (ok && cli_lines_next(&lines))
        ok = parse_line(&p, &lines) || cli_lines_blame(&lines, error);
    ok = ok && set_hosts(&p, devices_per_host, spec);
    topo_map_fini(&p.by_name);
    return ok;
}

bool cli_hostlist_has_counts(const char *text) {
    size_t colons = 0; /* in the item so far; an IPv6 address has several */
    bool in_brackets = false;
    for (; *text; text++) {
        in_brackets = *text == '[' || (in_brackets && *text != ']');
        colons += *text == ':';
        if (!in_brackets && strchr(", \t\r\n", *text)) {
            if (colons == 1)
                break;
            colons = 0;
        }
    }
    return colons == 1;
}

static bool parse_item(parser *p, char *name, uint32_t devices_per_host) {
    uint32_t slots = UNSAID;
    if (!parse_name(p, &name, &slots))
        return false;
    if (slots == UNSAID && !devices_per_host)
        return refuse(p, "write %s:N, or give --devices-per-host N", name);
    if (cli_host_map_get(&p->by_name, name, strlen(name)))
        return refuse(p, "%s is listed twice", name);
    return add_host(p, name, 0, slots);
}

bool cli_counted_hostlist_parse(const char *text, uint32_t devices_per_host,
                                Topod__V1__JobSpec *spec, topo_arena *arena, topo_error *error) {
    parser p = {arena, error, .tail = &p.first};
    topo_hostlist list;
    bool ok = topo_hostlist_parse(&list, text, arena, error);
    for (uint32_t i = 0; ok && i < list.count; i++) {
        char item[TOPO_MAX_HOST_NAME + 1];
        topo_hostlist_name(&list, i, item);
        ok = parse_item(&p, cli_arena_printf(arena, "%s", item), devices_per_host);
        if (!ok)
            topo_error_prefix(error, "host list, at \"%s\"", item);
    }
    ok = ok && set_hosts(&p, devices_per_host, spec);
    topo_map_fini(&p.by_name);
    return ok;
}
