#include "topology/dtype.h"

#include <string.h>
#include <strings.h>

#include "base/macros.h"
#include "topology/numbers.h"

static const struct {
    const char *name;
    uint32_t bits;
    const char *torch_name;
} DTYPES[] = {
    {"BF16", 16, "bfloat16"},
    {"F16", 16, "float16"},
    {"F32", 32, "float32"},
    {"F64", 64, "float64"},
    {"F8_E4M3", 8, "float8_e4m3fn"},
    {"F8_E4M3FNUZ", 8, "float8_e4m3fnuz"},
    {"F8_E5M2", 8, "float8_e5m2"},
    {"F8_E5M2FNUZ", 8, "float8_e5m2fnuz"},
    {"F8_E8M0", 8, "float8_e8m0fnu"},
    {"F6_E2M3", 6, "float6_e2m3fn"},
    {"F6_E3M2", 6, "float6_e3m2fn"},
    {"F4", 4, "float4_e2m1fn"},
    {"C64", 64, "complex64"},
    {"BOOL", 8, "bool"},
    {"I8", 8, "int8"},
    {"I16", 16, "int16"},
    {"I32", 32, "int32"},
    {"I64", 64, "int64"},
    {"U8", 8, "uint8"},
    {"U16", 16, "uint16"},
    {"U32", 32, "uint32"},
    {"U64", 64, "uint64"},
};

uint32_t topo_dtype_bits(const char *name) {
    for (size_t i = 0; i < TOPO_COUNT(DTYPES); i++)
        if (strcmp(name, DTYPES[i].name) == 0)
            return DTYPES[i].bits;
    return 0;
}

const char *topo_dtype_nearest(const char *name) {
    for (size_t i = 0; i < TOPO_COUNT(DTYPES); i++)
        if (strcasecmp(name, DTYPES[i].name) == 0 || strcasecmp(name, DTYPES[i].torch_name) == 0)
            return DTYPES[i].name;
    return NULL;
}

uint8_t topo_dtype_check(const char *name, const char *subject, topo_report *report) {
    uint32_t bits = topo_dtype_bits(name);
    const char *nearest = *name && !bits ? topo_dtype_nearest(name) : NULL;
    if (*name && !bits)
        topo_report_about(report, subject,
                          "dtype \"%.*s\" is unknown; spell it as safetensors does, as in %s",
                          TOPO_QUOTED(name), nearest ? nearest : "BF16 or F32");
    return (uint8_t)bits;
}

uint64_t topo_dtype_bytes(uint32_t bits, uint64_t elements) {
    return topo_capped_sum(topo_capped_product(elements / 8, bits), (elements % 8 * bits + 7) / 8);
}
