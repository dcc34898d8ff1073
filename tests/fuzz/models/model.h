/* What the targets for a model's config and its rules share. */
#pragma once

#include "client/cli/formats/huggingface/model.h"
#include "tests/fuzz/models/input.h"

/* Builds the model, by `rules` too unless they are NULL, and has topology/ judge it. */
static inline bool fuzz_model(cli_context *cli, const char *config_text, const char *rules) {
    cli_reader reader = {&cli->arena, &cli->error};
    cli_config config = {{"config.json", config_text}};
    cli_model_choices choices = {&(cli_rule_source){"fuzz.rules", rules}, rules ? 1 : 0};
    cli_checkpoint none = {.folder = "."};
    cli_warnings warnings = {0};
    Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    bool ok = cli_config_parse(&reader, &config) &&
              cli_build_model(&reader, &config, &none, &choices, &spec, &warnings);
    cli_config_fini(&config);
    if (ok)
        fuzz_compiles(&spec);
    return ok;
}
