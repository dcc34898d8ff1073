/* Judging claims: against the job, against one another, and against the clock. */
#pragma once

#include "server/membership/roster.h"

/* Finds the claim's seat, and whether it is fit for the roster's job. */
void srv_claim_resolve(const srv_roster *roster, srv_claim *claim);

/* Why a claim does not stand, as its stream is told. The roster must not be stale. */
void srv_claim_explain(const srv_roster *roster, const srv_claim *claim, topo_error *error);

/* The replacement for which `host` is refused, or NULL. */
const srv_replacement *srv_roster_barring(const srv_roster *roster, const char *host);

/* Takes NULL. */
void srv_loss_free(srv_loss *loss);
