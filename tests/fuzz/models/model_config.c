/* Any config.json is refused, or becomes a model that topology/ can judge. */
#include "tests/fuzz/models/model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cli_context cli = {0};
    const char *text = fuzz_text(&cli, data, size);
    return fuzz_finish(&cli, text && fuzz_model(&cli, text, NULL));
}
