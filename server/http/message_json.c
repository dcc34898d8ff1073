#include "server/http/message_json.h"

#include "rpc/write.h"

void srv_append_message_json(topo_buf *out, const ProtobufCMessage *message) {
    topo_writer writer = {.text = *out, .one_line = true};
    if (message)
        rpc_write_message(&writer, NULL, message);
    else
        topo_buf_puts(&writer.text, "null");
    *out = writer.text;
}
