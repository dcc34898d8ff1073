/* A growing byte buffer. All zeros is an empty one.
 *
 * Running out of memory sets `failed` and makes later appends do nothing, so a caller appends
 * freely and checks once at the end. The bytes are always followed by a NUL.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/macros.h"

typedef struct {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
} topo_buf;

/* Frees the bytes, and leaves the buffer empty and usable. */
void topo_buf_fini(topo_buf *buf);

/* Adds `size` unset bytes and returns them, or NULL. The pointer lasts until the next append. */
void *topo_buf_extend(topo_buf *buf, size_t size);

void topo_buf_append(topo_buf *buf, const void *bytes, size_t size);
void topo_buf_puts(topo_buf *buf, const char *text);
void topo_buf_putc(topo_buf *buf, char byte);
void topo_buf_printf(topo_buf *buf, const char *format, ...) TOPO_PRINTF(2, 3);
void topo_buf_vprintf(topo_buf *buf, const char *format, va_list args) TOPO_PRINTF(2, 0);

/* Keeps at most the first `size` bytes, and all the capacity. */
void topo_buf_truncate(topo_buf *buf, size_t size);

/* Drops the first `size` bytes. */
void topo_buf_consume(topo_buf *buf, size_t size);

/* The bytes as a string; never NULL. */
static inline const char *topo_buf_text(const topo_buf *buf) {
    return buf->data ? buf->data : "";
}
