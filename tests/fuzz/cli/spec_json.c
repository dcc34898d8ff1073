#include "tests/fuzz/cli/round_trip.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fuzz_spec_file(data, size, true);
    return 0;
}
