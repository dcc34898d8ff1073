#include "server/membership/core/reports.h"

static srv_run never_run = TOPOD__V1__RUN__INIT;

const srv_report srv_no_report = TOPOD__V1__WORKER_REPORT__INIT;
const srv_run_record srv_no_run = {
    .base = PROTOBUF_C_MESSAGE_INIT(&topod__store__v1__run_record__descriptor), .run = &never_run};

const srv_report *srv_report_about(const srv_claim_record *claim, uint32_t world) {
    const srv_report *report;
    uint32_t about;
    for (size_t i = 0; (report = srv_report_at(claim, i, &about)); i++) {
        if (about == world)
            return report;
    }
    return &srv_no_report;
}

bool srv_is_leaving(const srv_claim_record *claim) {
    const srv_report *report;
    uint32_t world;
    for (size_t i = 0; (report = srv_report_at(claim, i, &world)); i++) {
        if (report->leaving)
            return true;
    }
    return false;
}

const char *srv_unfitness(const srv_claim_record *claim) {
    const srv_report *report;
    uint32_t world;
    for (size_t i = 0; (report = srv_report_at(claim, i, &world)); i++) {
        if (report->state == SRV_WORKERS(UNFIT))
            return report->cause;
    }
    return NULL;
}

const srv_run_record *srv_record_of(const srv_members *members, uint32_t world) {
    const srv_world *found = world < members->world_count ? members->worlds[world] : NULL;
    return found ? found->record : &srv_no_run;
}

/* Orders the attempt of a ticket and the last that `run` started. Along any one history of the
 * store, each attempt has a later start than the one before. */
static int compare_starts(const srv_ticket *ticket, const srv_run *run) {
    int64_t theirs = ticket->run->attempt_start_unix_ms, ours = run->attempt_start_unix_ms;
    return theirs != ours ? (theirs > ours) - (theirs < ours) : strcmp(ticket->run->id, run->id);
}

/* A store keeps the revision of a run in progress, and never uses its number again. */
static bool is_of_deleted_job(const srv_members *members, const srv_run *run,
                              const srv_ticket *ticket) {
    return ticket->run->revision < members->view.oldest_revision &&
           strcmp(ticket->run->id, run->id) != 0;
}

bool srv_report_is_ahead(const srv_members *members, const srv_run *run, const srv_report *report) {
    return report->ticket && compare_starts(report->ticket, run) > 0 &&
           !is_of_deleted_job(members, run, report->ticket);
}

bool srv_report_is_obsolete(const srv_members *members, const srv_run *run,
                            const srv_report *report) {
    return report->ticket && strcmp(report->ticket->run->id, run->id) != 0 &&
           !srv_report_is_ahead(members, run, report);
}

/* Whether the launcher came only after the attempt had started without it. */
static bool is_belated(const srv_run *run, const srv_report *report) {
    return run->state == SRV_RUN(RUNNING) && report->admitted_unix_ms > run->attempt_start_unix_ms;
}

bool srv_report_is_of_run(const srv_run *run, const srv_report *report) {
    if (run->state == SRV_RUN(STOPPED))
        return false;
    if (report->ticket)
        return strcmp(report->ticket->run->id, run->id) == 0;
    return report->attempt && report->attempt >= srv_run_first_attempt(run) &&
           report->attempt <= run->attempt && !is_belated(run, report);
}

bool srv_ticket_is_of_attempt(const srv_run *run, const srv_ticket *ticket) {
    return compare_starts(ticket, run) == 0;
}

bool srv_report_is_of_attempt(const srv_run *run, const srv_report *report) {
    if (report->attempt != run->attempt || !srv_report_is_of_run(run, report) ||
        is_belated(run, report))
        return false;
    /* A host that is only READY may still have the ticket of the attempt before. */
    return !report->ticket || report->state == SRV_WORKERS(READY) ||
           srv_ticket_is_of_attempt(run, report->ticket);
}

bool srv_has_last_word(const srv_members *members, const srv_claim_record *claim) {
    const srv_report *report;
    uint32_t world;
    for (size_t i = 0; (report = srv_report_at(claim, i, &world)); i++) {
        const srv_run *run = srv_record_of(members, world)->run;
        if ((report->state == SRV_WORKERS(SUCCEEDED) || report->state == SRV_WORKERS(FAILED)) &&
            (srv_report_is_running(run, report) || srv_report_is_ahead(members, run, report)))
            return true;
    }
    return false;
}
