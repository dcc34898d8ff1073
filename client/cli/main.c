/* topoctl: parse the command line, run the command, and turn its outcome into an exit code. */
#include <errno.h>
#include <string.h>

#include "client/cli/framework/help.h"
#include "client/cli/framework/parse.h"
#include "client/cli/framework/print.h"

static bool run(cli_context *cli, char **words) {
    if (!cli_parse(cli, words))
        return false;
    if (cli_given(cli, "help"))
        cli_print_help(cli, cli->command);
    else if (cli_given(cli, "version"))
        puts("topoctl " TOPOD_VERSION);
    else if (!cli->command->run(cli))
        return false;
    /* A result that did not reach a full disk is no success. */
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           cli_fail(cli, "cannot write to standard output: %s", strerror(errno));
}

static void report(const cli_context *cli) {
    cli_report(cli->error.message);
    if (cli->exit_code == CLI_EXIT_USAGE)
        cli_line(stderr, CLI_DIM, "See \"topoctl %s%s--help\".",
                 cli->command ? cli->command->name : "", cli->command ? " " : "");
}

int main(int argc, char **argv) {
    cli_context cli = {0};
    bool ok = run(&cli, argv + (argc > 0));
    if (!ok && *cli.error.message)
        report(&cli);
    client_free(cli.client);
    topo_arena_fini(&cli.arena);
    return cli.exit_code || ok ? cli.exit_code : CLI_EXIT_FAILURE;
}
