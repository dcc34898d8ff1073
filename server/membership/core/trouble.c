#include "server/membership/core/trouble.h"

#include <stdlib.h>

void srv_set_trouble(srv_members *members, srv_trouble kind, const char *reason) {
    char **kept = &members->troubles[kind];
    if (reason ? *kept && strcmp(*kept, reason) == 0 : !*kept)
        return;
    topo_log_field fields[] = {{"job", members->config.job}, {"reason", reason}};
    if (!*kept && kind != SRV_TROUBLE_OFFLINE)
        members->config.effects->log(members->config.user, TOPO_LOG_WARNING, "hosts held up",
                                     fields, TOPO_COUNT(fields));
    free(*kept);
    *kept = reason ? strdup(reason) : NULL;
    srv_forget_status(members);
    srv_wake_at(members, 0);
}

const char *srv_store_trouble(const srv_members *members) {
    char *const *troubles = members->troubles;
    return troubles[SRV_TROUBLE_PRESENCE] ? troubles[SRV_TROUBLE_PRESENCE]
                                          : troubles[SRV_TROUBLE_DECISION];
}
