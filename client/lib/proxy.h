/* A launcher's proxy: its workers' queries travel on the connection of its Join, so that a job
 * costs the daemon one connection, and one TLS handshake, a host.
 *
 *   workers ---- a Unix socket ----> the launcher's channel ----> topod
 *
 * It passes a query on at most once, with the worker's own token. A client that gets anything but
 * an answer asks the daemon itself, so the proxy needs no retries, and no worker depends on it.
 */
#pragma once

#include "client/lib/channel.h"

typedef struct client_proxy client_proxy;

/* Whether a proxy takes this method. */
bool client_is_query(const char *path);

/* Serves whenever `channel` is polled, and sets `settings->proxy` to the socket's path. That is in
 * /proc, where only this user can reach it; `folder`, a private one, is not needed afterwards. NULL
 * if any of that cannot be done. */
client_proxy *client_proxy_new(client_channel *channel, client_settings *settings,
                               const char *folder);

/* These two are for the channel's thread, and are harmless for NULL.
 *
 * From now on, equal queries for ranks and groups that pin this revision of `job` cost the daemon
 * one call between them, if they show the channel's own token. A revision never changes, and the
 * daemon ends a Join whose job or token is gone, so that its caller then passes 0, which forgets
 * every answer. `job` is always the same, and outlasts the proxy. */
void client_proxy_share(client_proxy *proxy, const char *job, uint64_t revision);
void client_proxy_free(client_proxy *proxy);
