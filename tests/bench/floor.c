/* The floor: the least that libuv and nghttp2 can do for a gRPC call. It looks at no header,
 * decodes nothing, and answers every request with the bytes of a file. It writes once for each
 * read, sends its SETTINGS with its first reply, and inherits TCP_NODELAY from its listener.
 *
 *   floor FILE      prints its port on loopback
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

#include "rpc/metadata.h"

#define PREFIX_SIZE 5

typedef struct {
    uv_tcp_t socket;
    nghttp2_session *h2;
} connection;

static nghttp2_session_callbacks *callbacks;
static nghttp2_option *option;
static uint8_t reply[16384]; /* one frame */
static size_t reply_size;

static ssize_t read_reply(nghttp2_session *h2, int32_t id, uint8_t *to, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *user) {
    static const nghttp2_nv trailer = RPC_LITERAL_HEADER("grpc-status", "0");
    (void)source;
    (void)user;
    if (room < reply_size || nghttp2_submit_trailer(h2, id, &trailer, 1) != 0)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    memcpy(to, reply, reply_size);
    *flags = NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return (ssize_t)reply_size;
}

static int on_frame(nghttp2_session *h2, const nghttp2_frame *frame, void *user) {
    static const nghttp2_nv headers[] = {RPC_LITERAL_HEADER(":status", "200"),
                                         RPC_LITERAL_HEADER("content-type", "application/grpc")};
    static const nghttp2_data_provider body = {.read_callback = read_reply};
    (void)user;
    if (frame->hd.type != NGHTTP2_DATA || !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM))
        return 0;
    return nghttp2_submit_response(h2, frame->hd.stream_id, headers, TOPO_COUNT(headers), &body);
}

static void on_closed(uv_handle_t *handle) {
    nghttp2_session_del(((connection *)handle)->h2);
    free(handle);
}

static void lend_buffer(uv_handle_t *handle, size_t wanted, uv_buf_t *out) {
    static char input[65536];
    (void)handle;
    (void)wanted;
    *out = uv_buf_init(input, sizeof input);
}

/* The benchmark's replies always fit in the socket. If one did not, its call would fail. */
static bool write_replies(connection *client) {
    static topo_buf output;
    topo_buf_truncate(&output, 0);
    const uint8_t *bytes;
    ssize_t size;
    while ((size = nghttp2_session_mem_send(client->h2, &bytes)) > 0)
        topo_buf_append(&output, bytes, (size_t)size);
    uv_buf_t all = uv_buf_init(output.data, (unsigned)output.size);
    return size == 0 &&
           (!all.len || uv_try_write((uv_stream_t *)&client->socket, &all, 1) == (int)all.len);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *input) {
    connection *client = (connection *)stream;
    if (size < 0 ||
        nghttp2_session_mem_recv(client->h2, (const uint8_t *)input->base, (size_t)size) < 0 ||
        !write_replies(client))
        uv_close((uv_handle_t *)stream, on_closed);
}

static void on_connection(uv_stream_t *listener, int status) {
    connection *client = status == 0 ? malloc(sizeof *client) : NULL;
    if (!client || uv_tcp_init(listener->loop, &client->socket) != 0 ||
        uv_accept(listener, (uv_stream_t *)&client->socket) != 0 ||
        nghttp2_session_server_new2(&client->h2, callbacks, NULL, option) != 0 ||
        nghttp2_submit_settings(client->h2, NGHTTP2_FLAG_NONE, NULL, 0) != 0)
        abort();
    uv_read_start((uv_stream_t *)&client->socket, lend_buffer, on_read);
}

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file)
        return 2;
    size_t size = fread(reply + PREFIX_SIZE, 1, sizeof reply - PREFIX_SIZE, file);
    fclose(file);
    memcpy(reply + 1, &(uint32_t){htonl((uint32_t)size)}, sizeof(uint32_t));
    reply_size = PREFIX_SIZE + size;

    signal(SIGPIPE, SIG_IGN);
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&option) != 0)
        return 1;
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_option_set_no_closed_streams(option, 1);

    uv_tcp_t listener;
    struct sockaddr_in address;
    uv_ip4_addr("127.0.0.1", 0, &address);
    if (uv_tcp_init(uv_default_loop(), &listener) != 0 ||
        uv_tcp_bind(&listener, (struct sockaddr *)&address, 0) != 0 ||
        uv_tcp_nodelay(&listener, 1) != 0 ||
        uv_listen((uv_stream_t *)&listener, 65535, on_connection) != 0 ||
        uv_tcp_getsockname(&listener, (struct sockaddr *)&address, &(int){sizeof address}) != 0)
        return 1;
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
