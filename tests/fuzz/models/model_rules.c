/* Any rule file is refused, or turns a fixed config into a model that topology/ can judge. */
#include "tests/fuzz/models/model.h"

static const char config[] =
    "{\"model_type\": \"fuzz\", \"dtype\": \"bfloat16\", \"num_hidden_layers\": 3,"
    " \"hidden_size\": 32, \"num_attention_heads\": 4, \"intermediate_size\": 64,"
    " \"vocab_size\": 100, \"num_experts\": 4, \"moe_intermediate_size\": 16,"
    " \"list\": [1, 0, \"a\"], \"object\": {\"lm_head\": {\"targets\": [\"re:.*proj\"]}}}";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cli_context cli = {0};
    const char *text = fuzz_text(&cli, data, size);
    return fuzz_finish(&cli, text && fuzz_model(&cli, config, text));
}
