#include "server/app/security.h"

#include <stdlib.h>

#include "base/log.h"
#include "server/calls/dispatch.h"

static bool load_tls(srv_core *core, topo_error *error) {
    const srv_options *options = core->options;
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
    rpc_tls_unref(core->tls);
    core->tls = tls;
    return true;
}

static bool load_access(srv_core *core, topo_error *error) {
    if (!core->options->access_file)
        return true;
    srv_access *access = srv_access_load(core->options->access_file, error);
    if (!access)
        return false;
    srv_access_unref(core->access);
    core->access = access;
    return true;
}

bool srv_security_load(srv_core *core, topo_error *error) {
    return load_tls(core, error) && load_access(core, error);
}

typedef struct {
    srv_broadcast broadcast;
    rpc_tls *tls;
    srv_access *access;
    bool whole;
} reload;

static void install(srv_broadcast *broadcast, srv_loop *loop) {
    const reload *self = TOPO_CONTAINER_OF(broadcast, reload, broadcast);
    if (loop->rpc && self->tls && !loop->health_only)
        rpc_server_set_tls(loop->rpc, self->tls);
    if (self->access != loop->access)
        srv_dispatch_set_access(loop, self->access);
}

static void on_installed(srv_broadcast *broadcast) {
    reload *self = TOPO_CONTAINER_OF(broadcast, reload, broadcast);
    srv_meter_count(broadcast->core->meter,
                    self->whole ? SRV_COUNT_RELOADS : SRV_COUNT_RELOADS_FAILED);
    if (self->whole)
        topo_log(TOPO_LOG_INFO, "reloaded the certificates and the access file");
    else
        topo_log(TOPO_LOG_WARNING, "the reload was not complete");
    rpc_tls_unref(self->tls);
    srv_access_unref(self->access);
    free(self);
}

static bool reload_part(srv_core *core, bool (*load)(srv_core *, topo_error *), const char *what) {
    topo_error error;
    if (load(core, &error))
        return true;
    topo_log(TOPO_LOG_ERROR, "cannot reload, so keeping the old %s: %s", what, error.message);
    return false;
}

void srv_security_reload(srv_core *core) {
    reload *self = malloc(sizeof *self);
    if (!self) {
        topo_log(TOPO_LOG_ERROR, "cannot reload: out of memory");
        return;
    }
    self->whole = reload_part(core, load_tls, "certificates");
    self->whole &= reload_part(core, load_access, "access file");
    self->tls = rpc_tls_ref(core->tls);
    self->access = srv_access_ref(core->access);
    srv_broadcast_start(&self->broadcast, core, install, on_installed);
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
