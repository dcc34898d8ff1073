#include "client/cli/framework/context.h"

#include <string.h>

/* The last one counts. */
static const cli_setting *find(const cli_context *cli, const char *name) {
    for (size_t i = cli->setting_count; i-- > 0;) {
        if (strcmp(cli->settings[i].option->name, name) == 0)
            return &cli->settings[i];
    }
    return NULL;
}

bool cli_given(const cli_context *cli, const char *name) {
    return find(cli, name) != NULL;
}

bool cli_typed(const cli_context *cli, const char *name) {
    const cli_setting *setting = find(cli, name);
    return setting && !setting->from_variable;
}

char *cli_text(const cli_context *cli, const char *name) {
    const cli_setting *setting = find(cli, name);
    return setting ? setting->text : NULL;
}

uint64_t cli_number(const cli_context *cli, const char *name, uint64_t otherwise) {
    const cli_setting *setting = find(cli, name);
    return setting ? setting->number : otherwise;
}

char **cli_list(cli_context *cli, const char *name, size_t *count) {
    char **values = CLI_NEW(cli, char *, cli->setting_count);
    *count = 0;
    for (size_t i = 0; i < cli->setting_count; i++) {
        if (strcmp(cli->settings[i].option->name, name) == 0)
            values[(*count)++] = cli->settings[i].text;
    }
    return values;
}
