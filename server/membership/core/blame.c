#include "server/membership/core/blame.h"

#include "server/membership/core/absence.h"
#include "server/membership/core/hangs.h"
#include "server/membership/core/hostset.h"
#include "server/membership/core/reports.h"

/* Workers that have only lost their peers are not blamed until the cause has had this long to show.
 */
#define SETTLE_MS 5000

/* The slots that may be at fault, or NULL. */
typedef struct {
    const srv_slot *failed; /* whose report is the likeliest cause */
    const srv_slot *lost, *left, *anew, *overdue, *finished;
    uint32_t still_running;
} suspects;

const char *srv_slot_name(const srv_members *members, const srv_slot *slot, topo_arena *arena) {
    if (slot->host == SRV_NO_HOST)
        return slot->claim ? slot->claim->record->host->name : "";
    const char *name = srv_host_name(&members->job->devices, slot->host, arena);
    return name ? name : "";
}

static bool is_likelier(const srv_report *report, const srv_report *other) {
    if (report->secondary != other->secondary)
        return other->secondary;
    return report->failed_unix_ms && report->failed_unix_ms < other->failed_unix_ms;
}

/* A daemon that was away may have last seen the host leave an earlier attempt. */
static bool has_left(const srv_world *world, const srv_loss *loss) {
    return srv_is_leaving(loss->last) &&
           srv_report_is_running(world->record->run, srv_report_about(loss->last, world->number));
}

static suspects find_suspects(srv_members *members, const srv_world *world) {
    suspects found = {0};
    for (const srv_slot *slot = world->slots; slot < world->slots + world->slot_count; slot++) {
        const srv_report *report = slot->report;
        if (slot->done) {
            found.finished = slot;
            continue;
        }
        if (!slot->claim) {
            if (slot->loss && (!found.lost || slot->loss->since_ms < found.lost->loss->since_ms))
                found.lost = slot;
            if (slot->loss && !found.left && has_left(world, slot->loss))
                found.left = slot;
            if (slot->overdue && !found.overdue)
                found.overdue = slot;
        } else if (!srv_report_is_running(world->record->run, report)) {
            /* The claim of a stream that is gone may be from before the attempt. */
            if (!found.anew && srv_claim_is_current(members, slot->claim))
                found.anew = slot;
        } else if (report->state == SRV_WORKERS(SUCCEEDED)) {
            found.finished = slot;
        } else if (report->state != SRV_WORKERS(FAILED) && report->state != SRV_WORKERS(UNFIT) &&
                   !report->leaving) {
            found.still_running++;
        } else if (!found.failed || is_likelier(report, found.failed->report)) {
            found.failed = slot;
        }
    }
    return found;
}

static const char *why_not_running(const srv_slot *slot) {
    const srv_ticket *ticket = slot->report->ticket;
    return ticket && ticket->position ? ": its workers had ended, and the store had lost that"
                                      : ": its launcher was started anew";
}

/* `what` follows the name of the host. */
static void blame_slot(const srv_members *members, const srv_slot *slot, const char *what,
                       topo_arena *arena, srv_blame *out) {
    out->host = srv_slot_name(members, slot, arena);
    out->cause = topo_arena_printf(arena, "%s%s", *out->host ? out->host : "a host", what);
    out->outcome = SRV_OUTCOME(HOST_LOST);
    if (slot->loss) {
        out->outcome = srv_is_leaving(slot->loss->last) ? SRV_OUTCOME(HOST_LEFT) : out->outcome;
        out->unix_ms = srv_unix_ms_at(members, slot->loss->since_ms);
    }
}

static void blame_report(const srv_members *members, const srv_slot *slot, topo_arena *arena,
                         srv_blame *out) {
    const srv_report *report = slot->report;
    const char *otherwise = report->leaving ? "it is shutting down" : "a worker failed";
    const char *what = topo_arena_printf(arena, ": %s", *report->cause ? report->cause : otherwise);
    blame_slot(members, slot, what ? what : "", arena, out);
    out->outcome = report->leaving ? SRV_OUTCOME(HOST_LEFT) : SRV_OUTCOME(WORKER_FAILED);
    out->ranks = report->failed_ranks;
    out->rank_count = report->n_failed_ranks;
    out->exit_code = report->exit_code;
}

/* Workers have failed, perhaps only because a host had gone. */
static bool blame_failure(srv_members *members, srv_world *world, const suspects *found,
                          topo_arena *arena, srv_blame *out) {
    const srv_report *report = found->failed->report;
    const srv_slot *gone = found->anew ? found->anew : found->lost;
    srv_track(members, &world->failing_ms, true);
    if (report->secondary && !gone && found->still_running &&
        !srv_has_come(members, world->failing_ms + SETTLE_MS))
        return false;
    blame_report(members, found->failed, arena, out);
    const char *finished = found->finished ? srv_slot_name(members, found->finished, arena) : "";
    if (!gone && report->secondary && *finished && out->cause)
        out->cause = topo_arena_printf(arena, "%s; the workers of %s had exited with code 0",
                                       out->cause, finished);
    if (!gone || report->leaving || !out->cause)
        return true;
    /* A silent host may be cut off from the daemon alone. */
    if (!report->secondary && gone->loss && gone->loss->silent) {
        out->cause = topo_arena_printf(arena, "%s; %s had been lost", out->cause,
                                       srv_slot_name(members, gone, arena));
        return true;
    }
    const char *what = topo_arena_printf(
        arena, "%s; then %s", gone->claim ? why_not_running(gone) : " was lost", out->cause);
    blame_slot(members, gone, what ? what : "", arena, out);
    out->rank_count = 0;
    return true;
}

/* A worker may also have failed only because it waited too long for the rank that hangs. */
static bool blame_hang(const srv_members *members, const srv_world *world, const srv_slot *failed,
                       topo_arena *arena, srv_blame *out) {
    Topod__V1__Hang *hang = srv_world_hang(members, world, failed != NULL, arena);
    if (!hang)
        return false;
    out->hang = hang;
    out->outcome = SRV_OUTCOME(HUNG);
    out->host = hang->host;
    out->cause =
        topo_arena_printf(arena, "%s%s%s", hang->host, *hang->host ? ": " : "", hang->summary);
    out->ranks = hang->ranks;
    out->rank_count = hang->n_ranks;
    out->exit_code = failed ? failed->report->exit_code : 0;
    return true;
}

bool srv_find_blame(srv_members *members, srv_world *world, topo_arena *arena, srv_blame *out) {
    suspects found = find_suspects(members, world);
    *out = (srv_blame){.unix_ms = members->now.unix_ms};
    if (blame_hang(members, world, found.failed, arena, out))
        return true;
    if (found.failed)
        return blame_failure(members, world, &found, arena, out);
    if (found.anew)
        blame_slot(members, found.anew, why_not_running(found.anew), arena, out);
    else if (found.left)
        blame_slot(members, found.left, " has shut down", arena, out);
    else if (found.overdue)
        blame_slot(members, found.overdue, " was lost, and did not return within its grace period",
                   arena, out);
    return out->outcome != SRV_OUTCOME(UNSPECIFIED);
}
