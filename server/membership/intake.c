#include "server/membership/intake.h"

#include "base/text.h"
#include "server/membership/copy.h"
#include "topology/hostlist.h"
#include "topology/job.h"

#define MAX_PROCESS_ID 64
#define MAX_DEVICES 65536
#define MAX_LOCATION_BYTES 1024
#define MAX_FINGERPRINT 1024
#define MAX_EXPECTATIONS (2 * TOPO_MAX_MESH_AXES + 1)
#define MAX_EXPECTATION_BYTES 2048
#define MAX_CAUSE 512

static bool check_size(const char *field, size_t size, size_t most, const char *unit,
                       topo_error *error) {
    return size <= most ||
           topo_fail(error, TOPO_INVALID_ARGUMENT, "host.%s has %zu %s; the limit is %zu", field,
                     size, unit, most);
}

bool srv_intake_name(const char *field, const char *name, topo_error *error) {
    if (topo_host_name_check(name, error))
        return true;
    topo_error_prefix(error, "%s", field);
    return false;
}

static bool check_address(const char *address, topo_error *error) {
    const char *colon = strchr(address, ':');
    if (*address == '[' || (colon && !strchr(colon + 1, ':')))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "host.address is \"%.300s\"; give it without a port or brackets", address);
    return !*address || srv_intake_name("host.address", address, error);
}

static bool check_location(const Topod__V1__Host *host, topo_error *error) {
    size_t bytes = 0;
    for (size_t i = 0; i < host->n_location; i++) {
        if (!*host->location[i])
            return topo_fail(error, TOPO_INVALID_ARGUMENT, "host.location[%zu] is empty", i);
        bytes += strlen(host->location[i]);
    }
    return check_size("location", host->n_location, TOPO_MAX_LOCATION, "levels", error) &&
           check_size("location", bytes, MAX_LOCATION_BYTES, "bytes", error);
}

static bool check_expectations(const Topod__V1__Host *host, topo_error *error) {
    size_t bytes = 0;
    for (size_t i = 0; i < host->n_expect; i++)
        bytes += strlen(host->expect[i]->name);
    return check_size("expect", host->n_expect, MAX_EXPECTATIONS, "entries", error) &&
           check_size("expect", bytes, MAX_EXPECTATION_BYTES, "bytes", error);
}

bool srv_intake_check_host(const Topod__V1__Host *host, topo_error *error) {
    if (!host)
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "a stream's first message needs a host");
    if (!srv_intake_name("host.name", host->name, error))
        return false;
    if (!*host->process_id)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "host.process_id is empty; draw a random one for each process");
    return check_size("process_id", strlen(host->process_id), MAX_PROCESS_ID, "bytes", error) &&
           check_address(host->address, error) &&
           check_size("devices", host->devices, MAX_DEVICES, "devices", error) &&
           check_location(host, error) &&
           check_size("fingerprint", strlen(host->fingerprint), MAX_FINGERPRINT, "bytes", error) &&
           check_expectations(host, error);
}

static void *copy_known_fields(ProtobufCMessage *shallow, topo_error *error) {
    shallow->n_unknown_fields = 0;
    void *copy = srv_copy_new(shallow);
    if (!copy)
        topo_fail_memory(error);
    return copy;
}

Topod__V1__Host *srv_intake_host(const Topod__V1__JoinRequest *request, topo_error *error) {
    if (!topo_job_name_check(request->job, error) || !srv_intake_check_host(request->host, error))
        return NULL;
    Topod__V1__Host host = *request->host;
    Topod__V1__Host__Expectation expectations[MAX_EXPECTATIONS], *expect[MAX_EXPECTATIONS];
    for (size_t i = 0; i < host.n_expect; i++) {
        expectations[i] = *host.expect[i];
        expectations[i].base.n_unknown_fields = 0;
        expect[i] = &expectations[i];
    }
    host.expect = expect;
    return copy_known_fields(&host.base, error);
}

static bool check_report(const Topod__V1__WorkerReport *report, topo_error *error) {
    if ((int)report->state < 0 || report->state > SRV_WORKERS(FAILED))
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "report.state %d is not known",
                         (int)report->state);
    if (report->state == SRV_WORKERS(READY) &&
        (!report->master_port || report->master_port > 65535))
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "report.master_port is %u; READY needs a free port, 1 to 65535",
                         report->master_port);
    return true;
}

Topod__V1__WorkerReport *srv_intake_report(const Topod__V1__WorkerReport *report,
                                           topo_error *error) {
    if (!check_report(report, error))
        return NULL;
    char cause[MAX_CAUSE + 1];
    size_t size = topo_utf8_trim(report->cause, strnlen(report->cause, MAX_CAUSE));
    memcpy(cause, report->cause, size);
    cause[size] = '\0';
    Topod__V1__WorkerReport shallow = *report;
    shallow.cause = cause;
    return copy_known_fields(&shallow.base, error);
}
