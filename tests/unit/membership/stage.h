/* A roster with a job, a clock and a store that takes every decision at once. */
#pragma once

#include "server/membership/roster.h"

#define STAGE_GRACE_MS 1000

typedef struct {
    topo_arena arena;
    srv_roster roster;
    topo_job *job;
    uint64_t revision, now_ms, serial;
} stage;

/* With `hosts` NULL, they are dealt. */
Topod__V1__JobSpec *stage_spec(stage *self, uint32_t ranks, const char *hosts, uint32_t devices);

void stage_init(stage *self, uint32_t ranks, const char *hosts, uint32_t devices);
void stage_fini(stage *self);

/* Makes a new revision. */
void stage_set(stage *self, const Topod__V1__JobSpec *spec, const srv_assignment *assignment);

/* The same, with the assignment that the last one leads to. */
void stage_apply(stage *self, const Topod__V1__JobSpec *spec);

/* A new process's claim, to be filled in and published. `location` is "a,b", or NULL. */
srv_claim_record *stage_claim(stage *self, const char *host, uint32_t devices,
                              const char *location);

/* Each claim is a record of its own, as if every host had its own replica. Publishing returns the
 * claim as the roster has it. Both review the roster. */
const srv_claim *stage_publish(stage *self, const srv_claim_record *claim);
void stage_withdraw(stage *self, const srv_claim_record *claim);

/* A claim of one device, published. */
srv_claim_record *stage_join(stage *self, const char *host);

/* Lets time pass, and reviews. */
void stage_wait(stage *self, uint64_t ms);

/* Takes decisions until none is left. */
void stage_decide(stage *self);

/* The job's devices, spares included: "a/0 a/1 b/0". */
const char *stage_devices(stage *self);
