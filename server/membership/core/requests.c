#include "server/membership/core/requests.h"

#include "base/text.h"
#include "rpc/copy.h"
#include "topology/hostlist.h"
#include "topology/job.h"
#include "topology/progress.h"

#define MAX_ID 64
#define MAX_DEVICES 65536
#define MAX_LOCATION_BYTES 1024
#define MAX_FINGERPRINT 1024
#define MAX_EXPECTATIONS (2 * TOPO_MAX_MESH_AXES + 1)
#define MAX_EXPECTATION_BYTES 2048
#define MAX_ALIASES 16
#define MAX_ALIAS_BYTES 1024
#define MAX_REPLICAS 64
#define MAX_CAUSE 512
#define MAX_FAILED_RANKS 16
#define MAX_PORTS 8

static bool check_size(const char *field, size_t size, size_t most, const char *unit,
                       topo_error *error) {
    return size <= most || topo_fail(error, TOPO_INVALID_ARGUMENT,
                                     "%s has %zu %s; the limit is %zu", field, size, unit, most);
}

static bool check_text(const char *field, const char *text, size_t most, topo_error *error) {
    return check_size(field, strlen(text), most, "bytes", error);
}

static bool check_port(const char *field, uint32_t port, topo_error *error) {
    return port <= UINT16_MAX || topo_fail(error, TOPO_INVALID_ARGUMENT,
                                           "%s is %u, which is past the last port", field, port);
}

/* ---- Hosts ---- */

bool srv_check_name(const char *field, const char *name, topo_error *error) {
    if (topo_host_name_check(name, error))
        return true;
    topo_error_prefix(error, "%s", field);
    return false;
}

static bool check_address(const char *field, const char *address, topo_error *error) {
    const char *colon = strchr(address, ':');
    if (*address == '[' || (colon && !strchr(colon + 1, ':')))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "%s is \"%.300s\"; give it without a port or brackets", field, address);
    return !*address || srv_check_name(field, address, error);
}

static bool check_list(const char *field, char *const *items, size_t count, size_t most,
                       size_t most_bytes, topo_error *error) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        if (!*items[i])
            return topo_fail(error, TOPO_INVALID_ARGUMENT, "%s[%zu] is empty", field, i);
        bytes += strlen(items[i]);
    }
    return check_size(field, count, most, "entries", error) &&
           check_size(field, bytes, most_bytes, "bytes", error);
}

static bool check_expectations(const Topod__V1__Host *host, topo_error *error) {
    size_t bytes = 0;
    for (size_t i = 0; i < host->n_expect; i++)
        bytes += strlen(host->expect[i]->name);
    return check_size("host.expect", host->n_expect, MAX_EXPECTATIONS, "entries", error) &&
           check_size("host.expect", bytes, MAX_EXPECTATION_BYTES, "bytes", error);
}

static bool check_host(const Topod__V1__Host *host, topo_error *error) {
    if (!host)
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "a stream's first message needs a host");
    if (!srv_check_name("host.name", host->name, error))
        return false;
    if (!*host->process_id)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "host.process_id is empty; draw a random one for each process");
    return check_text("host.process_id", host->process_id, MAX_ID, error) &&
           check_address("host.address", host->address, error) &&
           check_size("host.devices", host->devices, MAX_DEVICES, "devices", error) &&
           check_list("host.location", host->location, host->n_location, TOPO_MAX_LOCATION,
                      MAX_LOCATION_BYTES, error) &&
           check_list("host.aliases", host->aliases, host->n_aliases, MAX_ALIASES, MAX_ALIAS_BYTES,
                      error) &&
           check_text("host.fingerprint", host->fingerprint, MAX_FINGERPRINT, error) &&
           check_port("host.peer_port", host->peer_port, error) &&
           check_text("host.peer_key", host->peer_key, MAX_ID, error) &&
           check_expectations(host, error);
}

/* ---- Reports ---- */

/* A time in a report may become an attempt's start, and later ones are counted on from that. */
#define MAX_UNIX_MS (INT64_MAX / 2)

srv_run srv_ticket_run(const srv_run *run) {
    srv_run part = TOPOD__V1__RUN__INIT;
    part.id = run->id;
    part.replica = run->replica;
    part.attempt = run->attempt;
    part.restart_count = run->restart_count;
    part.planned_restarts = run->planned_restarts;
    part.max_restarts = run->max_restarts;
    part.revision = run->revision;
    part.master_address = run->master_address;
    part.master_port = run->master_port;
    part.ports = run->ports;
    part.n_ports = run->n_ports;
    part.start_unix_ms = run->start_unix_ms;
    part.attempt_start_unix_ms = run->attempt_start_unix_ms;
    return part;
}

static bool check_ticket(const srv_ticket *ticket, topo_error *error) {
    const srv_run *run = ticket->run;
    bool sound = run && *run->id && strlen(run->id) <= MAX_ID &&
                 check_address("", run->master_address, NULL) && run->n_ports <= MAX_PORTS &&
                 (uint64_t)run->restart_count + run->planned_restarts < run->attempt &&
                 run->attempt <= INT64_MAX / TOPO_MAX_RANKS && run->attempt_start_unix_ms >= 0 &&
                 run->attempt_start_unix_ms <= MAX_UNIX_MS && ticket->host_count > 0 &&
                 ticket->host_count <= TOPO_MAX_RANKS && ticket->position <= ticket->host_count;
    return sound || topo_fail(error, TOPO_INVALID_ARGUMENT,
                              "report.ticket is not one that a daemon gave; repeat it as it came");
}

static bool check_report(const srv_report *report, topo_error *error) {
    if ((int)report->state < 0 || report->state > SRV_WORKERS(UNFIT))
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "report.state %d is not known",
                         (int)report->state);
    if (report->state == SRV_WORKERS(READY) &&
        (!report->master_port || report->master_port > UINT16_MAX))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "report.master_port is %u; READY needs a free port, 1 to 65535",
                         report->master_port);
    if (report->replica >= TOPO_MAX_RANKS)
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "report.replica is %u; no job has so many",
                         report->replica);
    if (report->admitted_unix_ms > MAX_UNIX_MS)
        return topo_fail(
            error, TOPO_INVALID_ARGUMENT,
            "report.admitted_unix_ms is not a time that a daemon gave; repeat it as it came");
    for (size_t i = 0; i < report->n_ports; i++) {
        if (!check_port("report.ports", report->ports[i], error))
            return false;
    }
    return check_size("report.ports", report->n_ports, MAX_PORTS, "entries", error) &&
           (!report->ticket || check_ticket(report->ticket, error)) &&
           (!report->progress || topo_progress_check(report->progress, error));
}

static bool check_reports(const srv_report *report, srv_report *const *replicas, size_t count,
                          topo_error *error) {
    for (size_t i = 0; i < count; i++) {
        if (!check_report(replicas[i], error))
            return false;
    }
    return check_size("replicas", count, MAX_REPLICAS, "entries", error) &&
           (!report || check_report(report, error));
}

static void trim_report(srv_report *report) {
    if (strlen(report->cause) > MAX_CAUSE)
        report->cause[topo_utf8_trim(report->cause, MAX_CAUSE)] = '\0';
    report->n_failed_ranks = TOPO_MIN(report->n_failed_ranks, MAX_FAILED_RANKS);
    if (report->ticket)
        *report->ticket->run = srv_ticket_run(report->ticket->run);
}

/* A host's replicas share the room of one Progress. */
static void trim_progress(Topod__V1__Progress *progress, size_t *room) {
    size_t size = progress ? protobuf_c_message_get_packed_size(&progress->base) : 0;
    if (size <= *room) {
        *room -= size;
        return;
    }
    progress->n_stalls = progress->n_waiting_percent = 0;
    progress->partial = true;
}

/* ---- The whole ---- */

static void drop_unknown_fields(ProtobufCMessage *message) {
    message->n_unknown_fields = 0;
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        const char *at = (const char *)message;
        const void *quantifier = at + field->quantifier_offset, *value = at + field->offset;
        if (field->type != PROTOBUF_C_TYPE_MESSAGE || (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF &&
                                                       *(const uint32_t *)quantifier != field->id))
            continue;
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        ProtobufCMessage *const *inner = repeated ? *(ProtobufCMessage * *const *)value : value;
        for (size_t j = repeated ? *(const size_t *)quantifier : *inner != NULL; j--;)
            drop_unknown_fields(inner[j]);
    }
}

bool srv_check_join(Topod__V1__JoinRequest *request, bool first, topo_error *error) {
    if (!check_reports(request->report, request->replicas, request->n_replicas, error) ||
        (first && (!topo_job_name_check(request->job, error) || !check_host(request->host, error))))
        return false;
    drop_unknown_fields(&request->base);
    if (request->report)
        trim_report(request->report);
    size_t room = TOPO_MAX_PROGRESS;
    for (size_t i = 0; i < request->n_replicas; i++) {
        trim_report(request->replicas[i]);
        trim_progress(request->replicas[i]->progress, &room);
    }
    return true;
}

Topod__V1__JoinRequest *srv_copy_reports(const Topod__V1__JoinRequest *request) {
    Topod__V1__JoinRequest reports = *request;
    reports.job = "";
    reports.host = NULL;
    return rpc_copy_new(&reports.base);
}

bool srv_check_claim(const srv_claim_record *claim) {
    return check_host(claim->host, NULL) && claim->report &&
           check_reports(claim->report, claim->replicas, claim->n_replicas, NULL);
}
