#include "server/app/security.h"

#include <stdlib.h>

#include "base/log.h"
#include "server/runtime/broadcast.h"

static bool load_tls(srv_security *security, const srv_options *options, topo_error *error) {
    if (!options->tls_cert)
        return true;
    /* With an access file, a token does as well as a certificate. Without one, the certificate is
     * the only check, so it is required. */
    rpc_tls *tls = rpc_tls_new_server(&(rpc_tls_options){.cert = options->tls_cert,
                                                         .key = options->tls_key,
                                                         .ca = options->tls_client_ca,
                                                         .cert_optional = options->access_file},
                                      error);
    if (!tls)
        return false;
    rpc_tls_unref(security->tls);
    security->tls = tls;
    return true;
}

static bool load_access(srv_security *security, const srv_options *options, topo_error *error) {
    if (!options->access_file)
        return true;
    srv_access *access = srv_access_load(options->access_file, error);
    if (!access)
        return false;
    srv_access_unref(security->access);
    security->access = access;
    return true;
}

bool srv_security_load(srv_security *security, const srv_options *options, topo_error *error) {
    return load_tls(security, options, error) && load_access(security, options, error);
}

void srv_security_fini(srv_security *security) {
    rpc_tls_unref(security->tls);
    srv_access_unref(security->access);
}

typedef struct {
    srv_broadcast broadcast;
    srv_calls *calls;
    srv_security loaded;
    bool whole;
} reload;

static void install(srv_broadcast *broadcast, srv_loop *loop) {
    const reload *self = TOPO_CONTAINER_OF(broadcast, reload, broadcast);
    srv_calls_reload(self->calls, loop, self->loaded.tls, self->loaded.access);
}

static void on_installed(srv_broadcast *broadcast) {
    reload *self = TOPO_CONTAINER_OF(broadcast, reload, broadcast);
    srv_meter_count(broadcast->runtime->meter,
                    self->whole ? SRV_COUNT_RELOADS : SRV_COUNT_RELOADS_FAILED);
    if (self->whole)
        topo_log(TOPO_LOG_INFO, "reloaded the certificates and the access file");
    else
        topo_log(TOPO_LOG_WARNING, "the reload was not complete");
    srv_security_fini(&self->loaded);
    free(self);
}

static bool keep_old(const char *what, const topo_error *error) {
    topo_log(TOPO_LOG_ERROR, "cannot reload, so keeping the old %s: %s", what, error->message);
    return false;
}

void srv_security_reload(srv_security *security, const srv_options *options, srv_calls *calls) {
    reload *self = malloc(sizeof *self);
    if (!self) {
        topo_log(TOPO_LOG_ERROR, "cannot reload: out of memory");
        return;
    }
    topo_error error;
    self->whole = load_tls(security, options, &error) || keep_old("certificates", &error);
    self->whole &= load_access(security, options, &error) || keep_old("access file", &error);
    self->calls = calls;
    self->loaded = (srv_security){rpc_tls_ref(security->tls), srv_access_ref(security->access)};
    srv_broadcast_start(&self->broadcast, calls->runtime, install, on_installed);
}

bool srv_security_check_exposure(const srv_options *options, const srv_socket *socket,
                                 const char *flag, topo_error *error) {
    if (socket->loopback || (options->tls_cert && options->access_file))
        return true;
    const char *lacking = options->tls_cert      ? "--access-file"
                          : options->access_file ? "--tls-cert and --tls-key"
                                                 : "--tls-cert, --tls-key and --access-file";
    if (!options->insecure)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "%s %s can be reached from other machines; give %s, or --insecure "
                         "if the network is trusted",
                         flag, socket->address, lacking);
    topo_log(TOPO_LOG_WARNING, "--insecure: %s is open to other machines without %s",
             socket->address, lacking);
    return true;
}
