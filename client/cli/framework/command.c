#include "client/cli/framework/command.h"

#include <string.h>

const cli_option cli_global_options[] = {
    {"server", CLI_TEXT, "A[,B...]",
     "The daemon's HOST:PORT, or its replicas' (default 127.0.0.1:7433)", 's',
     .variable = "TOPOD_SERVER"},
    {"ca", CLI_PATH, "FILE", "Use TLS, and trust the authorities in FILE", .variable = "TOPOD_CA"},
    {"cert", CLI_PATH, "FILE", "A client certificate, for mutual TLS", .variable = "TOPOD_CERT"},
    {"key", CLI_PATH, "FILE", "That certificate's private key", .variable = "TOPOD_KEY"},
    {"server-name", CLI_TEXT, "NAME", "Expect NAME in the daemon's certificate, instead of HOST",
     .variable = "TOPOD_SERVER_NAME"},
    {"token-file", CLI_PATH, "FILE", "A file with a bearer token; or put the token in TOPOD_TOKEN",
     .variable = "TOPOD_TOKEN_FILE"},
    {"timeout", CLI_DURATION, "TIME", "How long to wait for the daemon (default 30s)",
     .variable = "TOPOD_TIMEOUT"},
    {"output", CLI_TEXT, "FORMAT", "Print the result as table (the default), json or yaml", 'o'},
    {"help", CLI_FLAG, NULL, "Show help, with examples", 'h'},
    {"version", CLI_FLAG, NULL, "Show the version"},
    {0},
};

const cli_command *cli_command_at(size_t index) {
    for (const cli_group *const *group = cli_groups; *group; group++) {
        for (const cli_command *const *command = (*group)->commands; *command; command++) {
            if (index-- == 0)
                return *command;
        }
    }
    return NULL;
}

const cli_command *cli_find_command(const char *name) {
    const cli_command *command;
    for (size_t i = 0; (command = cli_command_at(i)); i++) {
        if (strcmp(command->name, name) == 0)
            break;
    }
    return command;
}

const cli_option *cli_option_at(const cli_command *command, size_t index) {
    for (size_t i = 0; i < CLI_OPTION_TABLES && command->options[i]; i++) {
        for (const cli_option *option = command->options[i]; option->name; option++) {
            if (index-- == 0)
                return option;
        }
    }
    return NULL;
}
