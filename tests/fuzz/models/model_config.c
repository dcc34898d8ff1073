/* Any config.json is refused, or becomes a model; and a model of sane size works on one rank. */
#include "client/cli/formats/huggingface/model.h"
#include "tests/fuzz/models/input.h"

static bool is_sane(const cli_config *c) {
    return c->layers * (c->experts + 1) < 100000 && c->heads < 1024 && c->shared_experts < 1024;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cli_context cli = {0};
    cli_warnings warnings = {0};
    cli_checkpoint none = {0};
    cli_config config;
    Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    topo_buf text = {0};
    topo_buf_append(&text, data, size);
    bool ok = topo_clean_text(&text, &cli.error) &&
              cli_config_parse(&cli, "config.json", &text, &config) &&
              cli_build_model(&cli, &config, &none, &spec, &warnings);
    if (ok && is_sane(&config) && !fuzz_compiles(&spec))
        abort();
    topo_buf_fini(&text);
    return fuzz_finish(&cli, ok);
}
