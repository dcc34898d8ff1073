#include "rpc/owner.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

#include "rpc/address.h"

/* After the C library's headers, whose definitions these would otherwise repeat. */
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

/* Matches a socket that is bound to the loopback device, and one that is bound to none. */
#define LOOPBACK_INDEX 1

typedef struct {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
} question;

typedef struct {
    struct nlmsghdr header;
    union {
        struct inet_diag_msg found;
        struct nlmsgerr refusal;
    };
} answer;

/* Returns the family. The kernel files a mapped address under IPv4, whatever its socket's is. */
static uint8_t copy_endpoint(const rpc_endpoint *from, uint32_t address[4], uint16_t *port) {
    if (from->any.sa_family == AF_INET) {
        address[0] = from->v4.sin_addr.s_addr;
        *port = from->v4.sin_port;
        return AF_INET;
    }
    *port = from->v6.sin6_port;
    if (IN6_IS_ADDR_V4MAPPED(&from->v6.sin6_addr)) {
        address[0] = from->v6.sin6_addr.s6_addr32[3];
        return AF_INET;
    }
    memcpy(address, &from->v6.sin6_addr, sizeof from->v6.sin6_addr);
    return AF_INET6;
}

/* Fails once the connection has been reset. */
static bool describe_other_end(int fd, struct inet_diag_req_v2 *out) {
    rpc_endpoint ours = {0}, theirs = {0};
    if (getsockname(fd, &ours.any, &(socklen_t){sizeof ours}) != 0 ||
        getpeername(fd, &theirs.any, &(socklen_t){sizeof theirs}) != 0 ||
        (ours.any.sa_family != AF_INET && ours.any.sa_family != AF_INET6))
        return false;
    *out = (struct inet_diag_req_v2){
        .sdiag_protocol = IPPROTO_TCP,
        .id = {.idiag_if = LOOPBACK_INDEX,
               .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    out->sdiag_family = copy_endpoint(&theirs, out->id.idiag_src, &out->id.idiag_sport);
    copy_endpoint(&ours, out->id.idiag_dst, &out->id.idiag_dport);
    return true;
}

/* Connected to the kernel, it takes no message from any process. */
int rpc_owner_socket(void) {
    static const struct sockaddr_nl address = {.nl_family = AF_NETLINK};
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0 || connect(kernel, (const struct sockaddr *)&address, sizeof address) == 0)
        return kernel;
    int cause = errno;
    close(kernel);
    errno = cause;
    return -1;
}

/* Returns 0 or an errno. The kernel has queued its one answer by the time that send returns, so
 * none is left for the next question. */
static int ask_kernel(int kept, const question *asked, answer *got) {
    int kernel = kept >= 0 ? kept : rpc_owner_socket();
    if (kernel < 0)
        return errno;
    ssize_t size = send(kernel, asked, sizeof *asked, 0) < 0
                       ? -1
                       : recv(kernel, got, sizeof *got, MSG_DONTWAIT);
    int cause = errno;
    if (kernel != kept)
        close(kernel);
    if (size < 0)
        return cause;
    if (got->header.nlmsg_type == NLMSG_ERROR && got->refusal.error < 0)
        return -got->refusal.error;
    return got->header.nlmsg_type == SOCK_DIAG_BY_FAMILY && size == sizeof *got ? 0 : EPROTO;
}

/* What is left of a closed socket has no inode, and claims to be root's. Where nothing is left, the
 * kernel answers with any socket that listens on that port. */
static bool is_open_and_connected(const struct inet_diag_msg *found) {
    return found->idiag_inode != 0 &&
           (found->idiag_state == TCP_ESTABLISHED || found->idiag_state == TCP_FIN_WAIT1 ||
            found->idiag_state == TCP_FIN_WAIT2);
}

bool rpc_peer_owner(int kernel, int fd, uid_t *out, topo_error *error) {
    question asked = {.header = {.nlmsg_len = sizeof asked,
                                 .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                                 .nlmsg_flags = NLM_F_REQUEST}};
    answer got = {0};
    int cause = describe_other_end(fd, &asked.body) ? ask_kernel(kernel, &asked, &got) : ENOENT;
    /* Had ours been reset meanwhile, its addresses might be those of somebody else's by now. */
    if (cause == 0 && is_open_and_connected(&got.found) && describe_other_end(fd, &asked.body)) {
        *out = got.found.idiag_uid;
        return true;
    }
    if (cause == 0 || cause == ENOENT)
        return topo_fail(error, TOPO_PERMISSION_DENIED,
                         "the kernel knows no open socket of this machine at the other end");
    bool passing = cause == EMFILE || cause == ENFILE || cause == ENOMEM || cause == ENOBUFS;
    return topo_fail(error, passing ? TOPO_UNAVAILABLE : TOPO_PERMISSION_DENIED,
                     "the kernel's sock_diag fails: %s", strerror(cause));
}
