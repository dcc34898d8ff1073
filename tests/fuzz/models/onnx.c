/* Any bytes are refused as an ONNX model, or become a spec that topology/ can judge. */
#include "client/cli/formats/onnx/job.h"
#include "client/cli/formats/onnx/skim.h"
#include "tests/fuzz/models/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cli_context cli = {0};
    cli_reader reader = {&cli.arena, &cli.error};
    cli_warnings warnings = {0};
    Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    void *bytes = cli_need(topo_arena_copy(&cli.arena, data, size));
    FILE *file = cli_need(fmemopen(bytes, size + 1, "rb"));
    const Onnx__ModelProto *model = cli_onnx_skim(&reader, file, size);
    fclose(file);
    bool ok = model && cli_onnx_job(&reader, model, (cli_onnx_choice){size % 2 ? "quad" : NULL},
                                    &spec, &warnings);
    if (ok)
        fuzz_compiles(&spec);
    return fuzz_finish(&cli, ok);
}
