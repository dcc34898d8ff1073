/* Small questions about what hosts report, and how that stands to a run's record.
 *
 * Attempts are numbered across runs, and a host says READY for a number. So a report that is old,
 * or that a lagging daemon passes on, can never start or fail the wrong attempt. A store that has
 * gone back in time may give a number out twice; tickets tell those attempts apart.
 */
#pragma once

#include "server/membership/core/state.h"

extern const srv_report srv_no_report;
extern const srv_run_record srv_no_run;

/* A claim's reports, for `for (size_t i = 0; (report = srv_report_at(claim, i, &world)); i++)`. */
static inline const srv_report *srv_report_at(const srv_claim_record *claim, size_t index,
                                              uint32_t *world) {
    if (index > claim->n_replicas)
        return NULL;
    *world = index ? claim->replicas[index - 1]->replica + 1 : 0;
    return index ? claim->replicas[index - 1] : claim->report;
}

/* Its report about a world; an empty one if it has none. */
const srv_report *srv_report_about(const srv_claim_record *claim, uint32_t world);

/* Whether the host has been told to shut down. */
bool srv_is_leaving(const srv_claim_record *claim);

/* Why the host failed its own check; NULL if it did not. */
const char *srv_unfitness(const srv_claim_record *claim);

/* The record of a world, which need not exist. */
const srv_run_record *srv_record_of(const srv_members *members, uint32_t world);

static inline bool srv_run_in_progress(const srv_run *run) {
    return run->state == SRV_RUN(RUNNING) || run->state == SRV_RUN(RESTARTING);
}

static inline uint64_t srv_run_first_attempt(const srv_run *run) {
    return run->attempt - run->restart_count - run->planned_restarts;
}

/* Whether the host at `position` has finished the attempt. */
static inline bool srv_run_has_done(const srv_run_record *record, uint32_t position) {
    return position / 8 < record->done.len && record->done.data[position / 8] >> position % 8 & 1;
}

/* Whether `report` shows an attempt that started after any that `run` knows of. */
bool srv_report_is_ahead(const srv_members *members, const srv_run *run, const srv_report *report);

/* Whether it comes from a run that another has followed, or from a job that was deleted. */
bool srv_report_is_obsolete(const srv_members *members, const srv_run *run,
                            const srv_report *report);

/* Whether it is about any attempt of `run`. */
bool srv_report_is_of_run(const srv_run *run, const srv_report *report);

bool srv_ticket_is_of_attempt(const srv_run *run, const srv_ticket *ticket);

/* Whether it is about the latest attempt, in whatever state that is. */
bool srv_report_is_of_attempt(const srv_run *run, const srv_report *report);

static inline bool srv_report_is_running(const srv_run *run, const srv_report *report) {
    return run->state == SRV_RUN(RUNNING) && srv_report_is_of_attempt(run, report);
}

/* Whether its workers have ended, and a run record has yet to say so. */
bool srv_has_last_word(const srv_members *members, const srv_claim_record *claim);
