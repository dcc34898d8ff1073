#include "base/buf.h"

#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_CAPACITY 64

void topo_buf_fini(topo_buf *buf) {
    free(buf->data);
    *buf = (topo_buf){0};
}

static bool grow(topo_buf *buf, size_t extra) {
    if (extra > SIZE_MAX / 4 - buf->size)
        return false;
    size_t capacity = buf->capacity ? buf->capacity * 2 : FIRST_CAPACITY;
    capacity = TOPO_MAX(capacity, buf->size + extra + 1);
    char *data = realloc(buf->data, capacity);
    if (!data)
        return false;
    buf->data = data;
    buf->capacity = capacity;
    return true;
}

void *topo_buf_extend(topo_buf *buf, size_t size) {
    if (buf->failed || (size >= buf->capacity - buf->size && !grow(buf, size))) {
        buf->failed = true;
        return NULL;
    }
    char *added = buf->data + buf->size;
    buf->size += size;
    buf->data[buf->size] = '\0';
    return added;
}

void topo_buf_append(topo_buf *buf, const void *bytes, size_t size) {
    void *added = topo_buf_extend(buf, size);
    if (added && size)
        memcpy(added, bytes, size);
}

void topo_buf_puts(topo_buf *buf, const char *text) {
    topo_buf_append(buf, text, strlen(text));
}

void topo_buf_putc(topo_buf *buf, char byte) {
    topo_buf_append(buf, &byte, 1);
}

void topo_buf_vprintf(topo_buf *buf, const char *format, va_list args) {
    va_list measured;
    va_copy(measured, args);
    int length = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    char *added = topo_buf_extend(buf, length < 0 ? SIZE_MAX : (size_t)length);
    if (added)
        vsnprintf(added, (size_t)length + 1, format, args);
}

void topo_buf_printf(topo_buf *buf, const char *format, ...) {
    va_list args;
    va_start(args, format);
    topo_buf_vprintf(buf, format, args);
    va_end(args);
}

void topo_buf_truncate(topo_buf *buf, size_t size) {
    if (size < buf->size) {
        buf->size = size;
        buf->data[size] = '\0';
    }
}

void topo_buf_consume(topo_buf *buf, size_t size) {
    assert(size <= buf->size);
    if (size) {
        memmove(buf->data, buf->data + size, buf->size - size + 1);
        buf->size -= size;
    }
}
