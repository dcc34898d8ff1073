#include "client/cli/launch/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/launch/failure.h"
#include "client/cli/launch/keeper.h"
#include "client/cli/launch/relay.h"
#include "client/cli/support/alloc.h"

struct cli_check {
    cli_keeper keeper;
    cli_relay *relay;
    uint64_t limit_ms;
    cli_check_state state;
    cli_failure failure;
};

cli_check *cli_check_start(const char *command, uint64_t limit_ms, topo_error *error) {
    /* A copy, since the keeper overwrites the command line. */
    topo_buf script = {0};
    topo_buf_puts(&script, command);
    cli_process shell = {(char *[]){"/bin/sh", "-c", (char *)topo_buf_text(&script), NULL}};
    cli_check *check = cli_need(script.failed ? NULL : calloc(1, sizeof *check));
    check->limit_ms = limit_ms;
    check->relay = cli_relay_new(STDERR_FILENO, "[check] ", NULL, &shell.out, error);
    shell.err = shell.out;
    bool started =
        check->relay && cli_keeper_init(&check->keeper, &(cli_keeper_options){&shell, 1}, error);
    if (check->relay)
        close(shell.out);
    topo_buf_fini(&script);
    if (!started) {
        cli_relay_release(check->relay);
        free(check);
        return NULL;
    }
    cli_keeper_renew(&check->keeper, limit_ms);
    return check;
}

void cli_check_free(cli_check *check) {
    if (!check)
        return;
    cli_keeper_fini(&check->keeper);
    cli_relay_release(check->relay);
    free(check);
}

int cli_check_fd(const cli_check *check) {
    return check->keeper.fd;
}

cli_check_state cli_check_next(cli_check *check) {
    cli_keeper_event event = cli_keeper_next(&check->keeper);
    if (check->state != CLI_CHECK_RUNNING || event.kind == CLI_KEEPER_NO_NEWS)
        return check->state;
    bool exited = event.kind == CLI_KEEPER_EXITED;
    char who[64] = "the check";
    if (event.kind == CLI_KEEPER_LEASE_ENDED)
        snprintf(who, sizeof who, "the check took over %gs, and so", (double)check->limit_ms / 1e3);
    topo_buf printed = {0};
    cli_relay_tail(check->relay, &printed);
    cli_describe_end(&check->failure, who, exited ? event.status : CLI_STILL_RUNNING, &printed, 1);
    topo_buf_fini(&printed);
    return check->state = exited && event.status == 0 ? CLI_CHECK_PASSED : CLI_CHECK_FAILED;
}

const char *cli_check_cause(const cli_check *check) {
    return check->failure.cause;
}
