/* Membership's stored records, and every decision that follows from them.
 *
 * The input is a row of pieces: a byte that says what to do, a byte of length, and a record. */
#include <stdlib.h>

#include "rpc/decode.h"
#include "server/membership/copy.h"
#include "server/membership/describe.h"
#include "server/membership/review.h"
#include "server/membership/run.h"
#include "server/membership/spares.h"
#include "tests/fuzz/fuzz.h"

#define GRACE_MS 3

typedef struct {
    topo_arena arena;
    srv_roster roster;
    topo_job *job;
    uint64_t now_ms;
} fuzz_state;

static void set_job(fuzz_state *state, const Topod__V1__JobSpec *spec,
                    const srv_assignment *assignment) {
    topo_job *job = topo_job_new(spec, assignment, NULL);
    /* Whatever hosts have claimed, a decision is a valid revision. */
    if (!job || !srv_roster_set_job(&state->roster, job, state->now_ms))
        abort();
    topo_job_free(state->job);
    state->job = job;
}

static void take(fuzz_state *state, uint8_t what, const uint8_t *data, size_t size) {
    if (what % 4 == 0) {
        const srv_run_record *record = rpc_decode(&topod__store__v1__run_record__descriptor, NULL,
                                                  data, size, &state->arena, NULL);
        if (record && record->run)
            srv_roster_set_run(&state->roster, record, state->now_ms);
        return;
    }
    char key[] = {(char)('0' + what % 4), '\0'};
    topo_arena arena = {0};
    const srv_presence_record *record =
        rpc_decode(&topod__store__v1__presence__descriptor, NULL, data, size, &arena, NULL);
    if (!record || !srv_roster_put(&state->roster, key, 1, record, &arena, state->now_ms, NULL))
        srv_roster_remove(&state->roster, key, state->now_ms);
    topo_arena_fini(&arena);
}

static void decide(fuzz_state *state) {
    srv_roster *roster = &state->roster;
    if (!srv_roster_review(roster, state->now_ms, state->now_ms) ||
        !srv_describe_status(roster, NULL, 0, &state->arena))
        abort();
    TOPO_LIST_FOREACH (link, &roster->claims) {
        const srv_claim *claim = TOPO_CONTAINER_OF(link, srv_claim, link);
        topo_error error;
        if (claim->verdict == SRV_CLAIM_STANDS)
            srv_run_order(roster, claim);
        else
            srv_claim_explain(roster, claim, &error);
    }
    topo_buf comment = {0};
    const srv_assignment *assignment = srv_spares_assign(roster, &state->arena, &comment);
    topo_buf_fini(&comment);
    const srv_run_record *run =
        srv_run_advance(roster, &(srv_run_context){1, "", "id", 1}, &state->arena);
    if (assignment)
        set_job(state, state->job->spec, assignment);
    else if (run)
        srv_roster_set_run(roster, srv_copy_into(&run->base, &state->arena), state->now_ms);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Topod__V1__ParallelismInfo sizes = TOPOD__V1__PARALLELISM_INFO__INIT;
    sizes.data_parallel_size = 3;
    Topod__V1__HostGroup group = TOPOD__V1__HOST_GROUP__INIT, *groups = &group;
    group.names = "a,b.x,b.y,c";
    group.devices_per_host = 2;
    Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    spec.name = "job";
    spec.parallelism = &sizes;
    spec.hosts = &groups;
    spec.n_hosts = size && data[0] & 4;

    fuzz_state state = {0};
    srv_roster_init(&state.roster, GRACE_MS, 0);
    set_job(&state, &spec, NULL);
    for (size_t at = 0; at + 2 <= size && data[at + 1] <= size - at - 2; at += 2u + data[at + 1]) {
        state.now_ms++;
        take(&state, data[at], data + at + 2, data[at + 1]);
        decide(&state);
    }
    srv_roster_fini(&state.roster);
    topo_job_free(state.job);
    topo_arena_fini(&state.arena);
    return 0;
}
