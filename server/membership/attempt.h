/* Small questions about a run record. */
#pragma once

#include "server/membership/types.h"

static inline bool srv_run_in_progress(const srv_run_record *record) {
    return record->run->state == SRV_RUN(RUNNING) || record->run->state == SRV_RUN(RESTARTING);
}

static inline bool srv_run_ended(const srv_run_record *record) {
    return record->run->state == SRV_RUN(SUCCEEDED) || record->run->state == SRV_RUN(FAILED);
}

/* Whether `report` is about any attempt of the run. */
static inline bool srv_run_includes(const srv_run_record *record,
                                    const Topod__V1__WorkerReport *report) {
    return report->attempt && report->attempt <= record->run->attempt &&
           record->run->attempt - report->attempt <= record->run->restart_count;
}

/* Whether `report` is about an attempt that is running. */
static inline bool srv_run_is_running(const srv_run_record *record,
                                      const Topod__V1__WorkerReport *report) {
    return record->run->state == SRV_RUN(RUNNING) && report->attempt == record->run->attempt;
}

/* Whether the host at `seat` has finished the attempt. */
static inline bool srv_run_has_done(const srv_run_record *record, uint32_t seat) {
    return seat / 8 < record->done.len && record->done.data[seat / 8] >> seat % 8 & 1;
}
