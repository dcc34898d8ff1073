/* Taking up new certificates and access rules: on SIGHUP, and by itself once they have changed.
 *
 * It looks once a second, by path. No notification would do: Kubernetes swaps a link further up,
 * and neither a network file system nor a directory service sends any. A change must have stood
 * from one look to the next, or half of a file could turn hosts out of their jobs. Looking and
 * reading happen in the pool, since either may hang. The rest is on the coordinator.
 */
#pragma once

#include "server/app/security.h"
#include "server/http/http.h"

typedef struct {
    /* Set these, and leave the rest zero. */
    const srv_options *options;
    srv_security *security;
    srv_calls *calls;
    srv_http *http; /* may be NULL */

    uv_timer_t timer;
    bool busy, asked, stopped;
    uint64_t last_seen; /* a stamp */
    uint64_t retry_ms;  /* when to read again what was bad; 0 if nothing was */

    /* The look that is under way. */
    uv_work_t work;
    bool forced, has_read, whole;
    uint64_t took_ms;
    srv_security fresh;
    srv_broadcast broadcast;
} srv_reloader;

void srv_reloader_start(srv_reloader *self);

/* Reads everything again, changed or not. */
void srv_reloader_ask(srv_reloader *self);

/* Its memory must last until the runtime has settled. */
void srv_reloader_stop(srv_reloader *self);
