#include "server/access/audit.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"

#define FIELD_MAX 512

/* Callers choose these texts, and a refused one must not be able to fill the disk quickly. */
static const char *shortened(const char *text, char out[FIELD_MAX + sizeof "..."]) {
    if (!text || !*text)
        return NULL;
    if (strnlen(text, FIELD_MAX + 1) <= FIELD_MAX)
        return text;
    sprintf(out, "%.*s...", (int)topo_utf8_trim(text, FIELD_MAX), text);
    return out;
}

void srv_audit(const srv_audit_event *event, const topo_error *refusal) {
    char revision[24], cut[3][FIELD_MAX + sizeof "..."];
    snprintf(revision, sizeof revision, "%" PRIu64, event->revision);
    const topo_log_field fields[] = {
        {"action", event->action},
        {"outcome", topo_code_name(refusal ? refusal->code : TOPO_OK)},
        {"job", shortened(event->job, cut[0])},
        {"revision", event->revision ? revision : NULL},
        {"caller", event->caller},
        {"peer", event->peer},
        {"forced", event->forced ? "true" : NULL},
        {"comment", shortened(event->comment, cut[1])},
        {"reason", refusal ? shortened(refusal->message, cut[2]) : NULL},
    };
    topo_log_fields(refusal ? TOPO_LOG_WARNING : TOPO_LOG_INFO, "audit", fields,
                    TOPO_COUNT(fields));
}
