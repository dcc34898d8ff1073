/* What the targets for topoctl's importers share. */
#pragma once

#include <stdlib.h>

#include "base/file.h"
#include "client/cli/framework/context.h"
#include "tests/fuzz/fuzz.h"
#include "topology/job.h"

/* The input as topoctl reads a text file; NULL if it refuses it as one. */
static inline char *fuzz_text(cli_context *cli, const uint8_t *data, size_t size) {
    topo_buf text = {0};
    topo_buf_append(&text, data, size);
    bool ok = topo_clean_text(&text, &cli->error);
    char *kept = cli_keep(cli, &text);
    return ok ? kept : NULL;
}

static inline bool fuzz_compiles(Topod__V1__JobSpec *spec) {
    topo_error error;
    spec->name = "fuzz";
    topo_job *job = topo_job_new(spec, NULL, &error);
    bool compiles = job;
    topo_job_free(job);
    return compiles;
}

/* Frees the context, and holds that a failure has said why. */
static inline int fuzz_finish(cli_context *cli, bool ok) {
    if (!ok && !cli->error.message[0])
        abort();
    topo_arena_fini(&cli->arena);
    return 0;
}
