/* Notes between launchers, as UDP datagrams. What they mean is in core/neighbours.h.
 *
 * Each launcher draws a key, which the daemon gives only to a few other hosts of its job. Both a
 * question to it and its answer end in an HMAC under that key. Anything else gets no answer.
 */
#pragma once

#include "base/id.h"
#include "base/map.h"
#include "client/cli/launch/core/steps.h"

typedef struct {
    int fd; /* readable while cli_peers_receive has something to do */
    int family;
    uint16_t port;
    char key[TOPO_ID_SIZE];
    topo_map names; /* of hosts, as they are being looked up */
} cli_peers;

/* Listens on all addresses, at `port` or, for 0, at a free one. */
TOPO_MUST_USE bool cli_peers_init(cli_peers *peers, uint16_t port, topo_error *error);
void cli_peers_fini(cli_peers *peers);

/* Never waits. While the peer's address is being looked up, the question is dropped. */
void cli_peers_ask(cli_peers *peers, const Topod__V1__Peer *peer, const cli_note *question);

/* Has `steps` answer the questions that have come, and gives it the answers. Never waits. */
void cli_peers_receive(cli_peers *peers, cli_steps *steps, uint64_t now_ms);
