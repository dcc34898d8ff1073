#include "tests/fuzz/cli/round_trip.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "client/cli/codec/decode.h"
#include "client/cli/codec/writer.h"
#include "topod/v1/job.pb-c.h"

/* Aliases can make a short file a large spec, which is slow to write and shows nothing new. */
#define ROUND_TRIP_LIMIT (64u << 10)

static uint8_t *pack(const ProtobufCMessage *message, size_t size, topo_arena *arena) {
    uint8_t *bytes = topo_arena_alloc(arena, size);
    if (!bytes || protobuf_c_message_get_packed_size(message) != size)
        abort();
    protobuf_c_message_pack(message, bytes);
    return bytes;
}

static void round_trip(const ProtobufCMessage *spec, size_t size, cli_syntax syntax, bool terse) {
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    topo_writer writer;
    cli_writer_start(&writer, out, syntax);
    writer.terse = terse;
    rpc_write_fields(&writer, spec);
    cli_writer_finish(&writer);
    fclose(out);

    topo_arena arena = {0};
    const ProtobufCMessage *again =
        cli_decode(spec->descriptor, text, syntax == CLI_JSON, &arena, NULL);
    if (!again || memcmp(pack(spec, size, &arena), pack(again, size, &arena), size) != 0)
        abort();
    topo_arena_fini(&arena);
    free(text);
}

void fuzz_spec_file(const uint8_t *data, size_t size, bool only_json) {
    topo_buf text = {0};
    topo_arena arena = {.limit = 16u << 20};
    topo_error error;
    topo_buf_append(&text, data, size);
    if (topo_clean_text(&text, &error)) {
        const ProtobufCMessage *spec = cli_decode(&topod__v1__job_spec__descriptor,
                                                  topo_buf_text(&text), only_json, &arena, &error);
        if (!spec && !arena.failed && strncmp(error.message, "line ", 5) != 0)
            abort();
        size_t packed = spec ? protobuf_c_message_get_packed_size(spec) : SIZE_MAX;
        if (packed <= ROUND_TRIP_LIMIT) {
            round_trip(spec, packed, CLI_JSON, false);
            round_trip(spec, packed, CLI_YAML, false);
            round_trip(spec, packed, CLI_YAML, true);
        }
    }
    topo_arena_fini(&arena);
    topo_buf_fini(&text);
}
