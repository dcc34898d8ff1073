/* A session's socket, with or without TLS. Internal to rpc/.
 *
 * It polls the descriptor and makes its own system calls: libuv's streams can raise SIGPIPE, and
 * queue without limit. Each read is followed by one write. What the socket does not take is kept,
 * and until it has gone nothing more is pulled from the session, nor, on a server, read.
 */
#pragma once

#include "rpc/cipher.h"
#include "rpc/driver.h"

typedef enum {
    RPC_TRANSPORT_CONNECTING,
    RPC_TRANSPORT_OPEN,
    RPC_TRANSPORT_LINGERING, /* the session is over, and its last bytes are on their way */
    RPC_TRANSPORT_CLOSED
} rpc_transport_state;

typedef enum {
    RPC_HANDSHAKE_QUEUED, /* it waits for the server, so the client cannot be blamed for the time */
    RPC_HANDSHAKE_RESUMED,
    RPC_HANDSHAKE_DONE
} rpc_handshake_event;

typedef struct rpc_transport rpc_transport;

typedef struct {
    /* The socket is no more use, and the owner must now close the transport. If the state is still
     * CONNECTING, `socket_error` says why and the session is untouched. */
    void (*ended)(rpc_transport *transport, int socket_error);
    /* The transport's memory may go. */
    void (*closed)(rpc_transport *transport);
    bool is_server;
    /* Only on a server. */
    void (*handshake)(rpc_transport *transport, rpc_handshake_event event);
} rpc_transport_ops;

struct rpc_transport {
    uv_poll_t poll;
    const rpc_transport_ops *ops;
    rpc_session *session;
    rpc_cipher *cipher; /* NULL for plaintext */
    topo_list link;     /* among the driver's handshakes */
    rpc_timer linger;
    topo_buf unsent;
    size_t charged;
    int fd;
    int events;
    rpc_transport_state state;
    uint16_t linger_rounds;
    bool has_written;
    bool cannot_write;
};

/* Takes over `fd`, which on a client is still connecting, and `cipher`; on failure neither. */
TOPO_MUST_USE bool rpc_transport_open(rpc_transport *transport, const rpc_transport_ops *ops,
                                      rpc_session *session, int fd, rpc_cipher *cipher);

/* Runs the session and writes what it has to say. It may call `ended`. */
void rpc_transport_serve(rpc_transport *transport);

/* Only writes, as much as the socket takes at once. */
void rpc_transport_flush(rpc_transport *transport);

/* Closes the socket now. `closed` comes from the loop. */
void rpc_transport_close(rpc_transport *transport);

/* Once a turn: spends what is left of its time for handshakes on those that wait. */
void rpc_transport_resume_handshakes(rpc_driver *driver);
