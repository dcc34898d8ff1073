#include "server/app/security.h"

#include "base/file.h"
#include "base/log.h"

/* Whether callers are told apart by their users on this machine, for want of any other check. */
static bool goes_by_user(const srv_options *options) {
    return !options->access_file && !options->tls_client_ca && !options->insecure;
}

bool srv_security_load_tls(srv_security *security, const srv_options *options, topo_error *error) {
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

bool srv_security_load_access(srv_security *security, const srv_options *options,
                              topo_error *error) {
    if (!options->access_file && !goes_by_user(options))
        return true;
    srv_access *access = options->access_file ? srv_access_load(options->access_file, error)
                                              : srv_access_of_users(options->allow_group, error);
    if (!access)
        return false;
    srv_access_unref(security->access);
    security->access = access;
    return true;
}

bool srv_security_load(srv_security *security, const srv_options *options, topo_error *error) {
    security->stamp = srv_security_stamp(options);
    return srv_security_load_tls(security, options, error) &&
           srv_security_load_access(security, options, error);
}

uint64_t srv_security_stamp(const srv_options *options) {
    srv_access *users = options->allow_group && goes_by_user(options)
                            ? srv_access_of_users(options->allow_group, NULL)
                            : NULL;
    uint64_t stamp = users ? srv_access_hash_users(users) : 0;
    srv_access_unref(users);
    const char *paths[] = {options->tls_cert, options->tls_key, options->tls_client_ca,
                           options->access_file};
    for (size_t i = 0; i < TOPO_COUNT(paths); i++)
        stamp = topo_file_stamp(stamp, paths[i]);
    return stamp;
}

srv_security srv_security_share(const srv_security *security) {
    return (srv_security){rpc_tls_ref(security->tls), srv_access_ref(security->access),
                          security->stamp};
}

void srv_security_fini(srv_security *security) {
    rpc_tls_unref(security->tls);
    srv_access_unref(security->access);
    *security = (srv_security){0};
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
