/* Short names for the messages that membership handles. */
#pragma once

#include "topod/store/v1/membership.pb-c.h"
#include "topod/store/v1/records.pb-c.h"
#include "topod/v1/membership_service.pb-c.h"

typedef Topod__Store__V1__Assignment srv_assignment;
typedef Topod__Store__V1__Assignment__Replacement srv_replacement;
typedef Topod__Store__V1__Claim srv_claim_record;
typedef Topod__Store__V1__Presence srv_presence_record;
typedef Topod__Store__V1__RunRecord srv_run_record;
typedef Topod__V1__Attempt srv_attempt;
typedef Topod__V1__ReplicaOrder srv_order;
typedef Topod__V1__Run srv_run;
typedef Topod__V1__Ticket srv_ticket;
typedef Topod__V1__WorkerReport srv_report;

#define SRV_OUTCOME(outcome) TOPOD__V1__OUTCOME__OUTCOME_##outcome
#define SRV_RUN(state) TOPOD__V1__RUN_STATE__RUN_STATE_##state
#define SRV_STEP(step) TOPOD__V1__STEP__STEP_##step
#define SRV_WORKERS(state) TOPOD__V1__WORKER_STATE__WORKER_STATE_##state

/* A time that never comes. */
#define SRV_NEVER UINT64_MAX

/* Where other hosts reach `host`. */
static inline char *srv_host_address(const Topod__V1__Host *host) {
    return *host->address ? host->address : host->name;
}
