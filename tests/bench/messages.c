#include "tests/bench/messages.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/bench/support.h"

const ProtobufCMessageDescriptor opaque_type = {
    .magic = PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC,
    .name = "message",
    .sizeof_message = sizeof(ProtobufCMessage),
};

message_list messages_new(size_t count) {
    return (message_list){allocate(count + 1, sizeof(topo_buf)), count};
}

message_list messages_read(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        die(path, "cannot open it");
    topo_buf items = {0};
    for (uint32_t length; fread(&length, sizeof length, 1, file) == 1;) {
        topo_buf item = {0};
        size_t size = le32toh(length);
        if (!topo_buf_extend(&item, size) || fread(item.data, 1, size, file) != size)
            die(path, "cannot read it");
        topo_buf_append(&items, &item, sizeof item);
    }
    fclose(file);
    if (items.failed || !items.size)
        die(path, "it has no messages");
    return (message_list){(topo_buf *)(void *)items.data, items.size / sizeof(topo_buf)};
}

void messages_write(message_list list, const char *path) {
    FILE *file = fopen(path, "wb");
    for (size_t i = 0; file && i < list.count; i++) {
        fwrite(&(uint32_t){htole32((uint32_t)list.items[i].size)}, sizeof(uint32_t), 1, file);
        fwrite(topo_buf_text(&list.items[i]), 1, list.items[i].size, file);
    }
    if (!file || ferror(file) || fclose(file) != 0)
        die(path, "cannot write it");
}
