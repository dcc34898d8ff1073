#include "client/cli/launch/peers.h"

#include <endian.h>
#include <errno.h>
#include <netdb.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/support/alloc.h"

/* So many are read at a time, so that a flood cannot keep the launcher from its workers. */
#define MAX_BATCH 64

enum {
    IS_ANSWER = 1,
    IS_OVER = 2,
    IS_FINISHED = 4
};

/* Numbers are big-endian. */
typedef struct {
    uint64_t from, attempt_start_unix_ms, asked_ms;
    uint32_t world, flags;
    uint8_t mac[32];
} datagram;

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} endpoint;

typedef struct {
    struct gaicb request;
    struct addrinfo hints;
    char name[];
} lookup;

/* ---- Life ---- */

static bool listen_on(cli_peers *peers, int family, uint16_t port) {
    endpoint own = {.any.sa_family = (sa_family_t)family};
    socklen_t size = family == AF_INET6 ? sizeof own.v6 : sizeof own.v4;
    own.v4.sin_port = htons(port); /* It is in the same place in both. */
    peers->family = family;
    peers->fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (peers->fd < 0)
        return false;
    if (family == AF_INET6)
        setsockopt(peers->fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(peers->fd, &own.any, size) == 0 && getsockname(peers->fd, &own.any, &size) == 0) {
        peers->port = ntohs(own.v4.sin_port);
        return true;
    }
    int cause = errno;
    close(peers->fd);
    errno = cause;
    return false;
}

bool cli_peers_init(cli_peers *peers, uint16_t port, topo_error *error) {
    *peers = (cli_peers){0};
    return topo_random_id(peers->key, error) &&
           (listen_on(peers, AF_INET6, port) || listen_on(peers, AF_INET, port) ||
            topo_fail(error, TOPO_UNAVAILABLE,
                      "cannot listen for other hosts on UDP port %u: %s; choose another with "
                      "--peer-port",
                      port, strerror(errno)));
}

void cli_peers_fini(cli_peers *peers) {
    TOPO_MAP_FOREACH (entry, &peers->names) {
        lookup *each = entry->value;
        /* One that is under way still belongs to the C library's thread. */
        if (gai_error(&each->request) == EAI_INPROGRESS)
            continue;
        if (each->request.ar_result)
            freeaddrinfo(each->request.ar_result);
        free(each);
    }
    topo_map_fini(&peers->names);
    close(peers->fd);
}

/* ---- Sending ---- */

/* The address of a host; NULL until it has been found. One that was not is looked up again. */
static const struct addrinfo *look_up(cli_peers *peers, const char *name) {
    lookup *found = topo_map_gets(&peers->names, name);
    int status = found ? gai_error(&found->request) : EAI_AGAIN;
    if (status == 0 || status == EAI_INPROGRESS)
        return status == 0 ? found->request.ar_result : NULL;
    if (!found) {
        size_t size = strlen(name) + 1;
        found = cli_need(calloc(1, sizeof *found + size));
        memcpy(found->name, name, size);
        cli_need(topo_map_puts(&peers->names, found->name, found) ? found : NULL);
    }
    found->hints = (struct addrinfo){.ai_flags = AI_V4MAPPED | AI_NUMERICHOST,
                                     .ai_family = peers->family,
                                     .ai_socktype = SOCK_DGRAM};
    found->request = (struct gaicb){.ar_name = found->name, .ar_request = &found->hints};
    if (getaddrinfo(name, NULL, &found->hints, &found->request.ar_result) == 0)
        return found->request.ar_result;
    found->hints.ai_flags = AI_V4MAPPED;
    struct gaicb *request = &found->request;
    if (getaddrinfo_a(GAI_NOWAIT, &request, 1, NULL) == 0)
        gai_suspend((const struct gaicb *const *)&request, 1,
                    &(struct timespec){.tv_nsec = 20000000});
    return gai_error(request) == 0 ? request->ar_result : NULL;
}

static void sign(const datagram *message, const char *key, uint8_t mac[sizeof message->mac]) {
    cli_need(HMAC(EVP_sha256(), key, (int)strlen(key), (const uint8_t *)message,
                  offsetof(datagram, mac), mac, NULL));
}

static void send_note(const cli_peers *peers, const cli_note *note, uint32_t flags, const char *key,
                      const endpoint *to) {
    flags |= (note->over ? IS_OVER : 0) | (note->finished ? IS_FINISHED : 0);
    datagram message = {htobe64(note->from), htobe64((uint64_t)note->attempt_start_unix_ms),
                        htobe64(note->asked_ms), htobe32(note->world), htobe32(flags)};
    sign(&message, key, message.mac);
    sendto(peers->fd, &message, sizeof message, 0, &to->any, sizeof *to);
}

void cli_peers_ask(cli_peers *peers, const Topod__V1__Peer *peer, const cli_note *question) {
    const struct addrinfo *address = look_up(peers, peer->address);
    if (!address)
        return;
    endpoint to = {0};
    memcpy(&to, address->ai_addr, TOPO_MIN(address->ai_addrlen, sizeof to));
    to.v4.sin_port = htons((uint16_t)peer->port);
    send_note(peers, question, 0, peer->key, &to);
}

/* ---- Receiving ---- */

static bool proves(const datagram *message, const char *key) {
    uint8_t mac[sizeof message->mac];
    sign(message, key, mac);
    return CRYPTO_memcmp(mac, message->mac, sizeof mac) == 0;
}

void cli_peers_receive(cli_peers *peers, cli_steps *steps, uint64_t now_ms) {
    for (int i = 0; i < MAX_BATCH; i++) {
        datagram message;
        endpoint from = {0};
        ssize_t size = recvfrom(peers->fd, &message, sizeof message, MSG_TRUNC, &from.any,
                                &(socklen_t){sizeof from});
        if (size < 0)
            return;
        if (size != sizeof message)
            continue;
        uint32_t flags = be32toh(message.flags);
        cli_note note = {.from = be64toh(message.from),
                         .world = be32toh(message.world),
                         .attempt_start_unix_ms = (int64_t)be64toh(message.attempt_start_unix_ms),
                         .asked_ms = be64toh(message.asked_ms),
                         .over = flags & IS_OVER,
                         .finished = flags & IS_FINISHED};
        const char *key = flags & IS_ANSWER ? cli_steps_key_for(steps, &note) : peers->key;
        if (!key || !proves(&message, key))
            continue;
        if (flags & IS_ANSWER) {
            cli_steps_learn(steps, &note);
        } else {
            cli_note answer = cli_steps_answer(steps, &note, now_ms);
            send_note(peers, &answer, IS_ANSWER, key, &from);
        }
    }
}
