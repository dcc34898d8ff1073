#include "client/cli/commands/hosts/run_text.h"

#include <inttypes.h>

#include "client/cli/codec/show.h"
#include "client/cli/support/alloc.h"
#include "rpc/address.h"

static const struct {
    const char *word;
    cli_style style;
} states[] = {
    [TOPOD__V1__RUN_STATE__RUN_STATE_UNSPECIFIED] = {"waiting", CLI_YELLOW},
    [TOPOD__V1__RUN_STATE__RUN_STATE_RUNNING] = {"running", CLI_GREEN},
    [TOPOD__V1__RUN_STATE__RUN_STATE_RESTARTING] = {"restarting", CLI_YELLOW},
    [TOPOD__V1__RUN_STATE__RUN_STATE_SUCCEEDED] = {"succeeded", CLI_PLAIN},
    [TOPOD__V1__RUN_STATE__RUN_STATE_FAILED] = {"failed", CLI_RED},
    [TOPOD__V1__RUN_STATE__RUN_STATE_STOPPED] = {"stopped", CLI_PLAIN},
};

/* A position in `states`. A newer daemon may know more of them. */
static size_t state_of(const Topod__V1__Run *run) {
    return run && (size_t)run->state < TOPO_COUNT(states) ? run->state : 0;
}

const char *cli_show_run(topo_arena *arena, const Topod__V1__Run *run) {
    size_t state = state_of(run);
    if (state == TOPOD__V1__RUN_STATE__RUN_STATE_UNSPECIFIED)
        return NULL;
    if (state == TOPOD__V1__RUN_STATE__RUN_STATE_RUNNING && run->restart_count > 0)
        return cli_arena_printf(arena, "running, restart %u of %u", run->restart_count,
                                run->max_restarts);
    bool has_cause = *run->cause && (state == TOPOD__V1__RUN_STATE__RUN_STATE_RESTARTING ||
                                     state == TOPOD__V1__RUN_STATE__RUN_STATE_FAILED);
    return has_cause ? cli_arena_printf(arena, "%s: %s", states[state].word, run->cause)
                     : states[state].word;
}

cli_style cli_run_style(const Topod__V1__Run *run) {
    return states[state_of(run)].style;
}

const char *cli_show_replicas(topo_arena *arena, Topod__V1__Run *const *runs, size_t count) {
    size_t tally[TOPO_COUNT(states)] = {0};
    for (size_t i = 0; i < count; i++)
        tally[state_of(runs[i])]++;
    topo_buf text = {0};
    for (size_t i = 1; i <= TOPO_COUNT(states); i++) {
        size_t state = i % TOPO_COUNT(states); /* those that wait come last */
        if (tally[state] == 0)
            continue;
        if (text.size > 0)
            topo_buf_printf(&text, ", %zu ", tally[state]);
        else
            topo_buf_printf(&text, "%zu replica%s ", tally[state], tally[state] == 1 ? "" : "s");
        topo_buf_puts(&text, states[state].word);
    }
    return cli_arena_keep(arena, &text);
}

const char *cli_show_address(topo_arena *arena, const Topod__V1__Run *run) {
    if (state_of(run) != TOPOD__V1__RUN_STATE__RUN_STATE_RUNNING || !*run->master_address)
        return "";
    char address[RPC_ADDRESS_SIZE];
    uint32_t port = run->n_ports ? run->ports[0] : run->master_port;
    return cli_arena_printf(arena, "%s",
                            rpc_address_format(run->master_address, (uint16_t)port, address));
}

const char *cli_show_outcome(topo_arena *arena, Topod__V1__Outcome outcome) {
    if (outcome == TOPOD__V1__OUTCOME__OUTCOME_UNSPECIFIED)
        return "running";
    topo_buf text = {0};
    rpc_append_enum(&text, &topod__v1__outcome__descriptor, (int)outcome);
    char *words = cli_arena_keep(arena, &text);
    for (char *at = words; *at; at++)
        if (*at == '_')
            *at = ' ';
    return words;
}

const char *cli_show_duration(topo_arena *arena, uint64_t ms) {
    uint64_t seconds = ms / 1000, minutes = seconds / 60;
    if (minutes == 0)
        return cli_arena_printf(arena, "%.*fs", seconds < 10, (double)ms / 1000);
    if (minutes < 60)
        return cli_arena_printf(arena, "%" PRIu64 "m%02" PRIu64 "s", minutes, seconds % 60);
    return cli_arena_printf(arena, "%" PRIu64 "h%02" PRIu64 "m", minutes / 60, minutes % 60);
}
