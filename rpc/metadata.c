#include "rpc/metadata.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

#define MAX_TIMEOUT_DIGITS 8
#define MAX_TIMEOUT_COUNT 99999999
#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

static const struct {
    char letter;
    uint64_t ns;
} units[] = {{'n', 1},          {'u', 1000},        {'m', 1000000},
             {'S', 1000000000}, {'M', 60000000000}, {'H', 3600000000000}};

bool rpc_parse_timeout(nghttp2_vec value, uint64_t *out_ns) {
    uint64_t count;
    if (value.len < 2 || value.len > MAX_TIMEOUT_DIGITS + 1 ||
        !topo_parse_u64((const char *)value.base, value.len - 1, &count))
        return false;
    for (size_t i = 0; i < TOPO_COUNT(units); i++) {
        if (units[i].letter != (char)value.base[value.len - 1])
            continue;
        if (__builtin_mul_overflow(count, units[i].ns, out_ns) || *out_ns > RPC_MAX_TIMEOUT_NS)
            *out_ns = RPC_MAX_TIMEOUT_NS;
        return true;
    }
    return false;
}

void rpc_format_timeout(uint64_t ms, char out[RPC_TIMEOUT_SIZE]) {
    uint64_t ns = TOPO_MIN(ms, RPC_MAX_TIMEOUT_NS / 1000000) * 1000000;
    size_t i = 2; /* milliseconds */
    while (i + 1 < TOPO_COUNT(units) && (ns + units[i].ns - 1) / units[i].ns > MAX_TIMEOUT_COUNT)
        i++;
    uint64_t count = (ns + units[i].ns - 1) / units[i].ns;
    snprintf(out, RPC_TIMEOUT_SIZE, "%" PRIu64 "%c", count % (MAX_TIMEOUT_COUNT + 1),
             units[i].letter);
}

static void encode_character(topo_buf *out, const char *bytes, size_t size) {
    if (bytes[0] >= ' ' && bytes[0] <= '~' && bytes[0] != '%') {
        topo_buf_putc(out, bytes[0]);
        return;
    }
    for (size_t i = 0; i < size; i++)
        topo_buf_printf(out, "%%%02X", (unsigned char)bytes[i]);
}

void rpc_encode_status_message(topo_buf *out, const char *text) {
    size_t start = out->size;
    size_t kept = start; /* up to the last character that is not a space */
    text += strspn(text, " ");
    for (const char *end = text + strlen(text); text < end;) {
        size_t size = topo_utf8_char(text, (size_t)(end - text));
        encode_character(out, size ? text : REPLACEMENT_CHARACTER, size ? size : 3);
        if (out->size - start > RPC_STATUS_MESSAGE_MAX)
            break;
        if (*text != ' ')
            kept = out->size;
        text += size ? size : 1;
    }
    topo_buf_truncate(out, kept);
}

static int hex_value(uint8_t digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    digit |= 0x20;
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

void rpc_decode_status_message(topo_buf *out, nghttp2_vec value) {
    char text[TOPO_ERROR_MAX];
    size_t size = 0;
    for (size_t i = 0; i < value.len && size < sizeof text; i++) {
        int high = value.base[i] == '%' && i + 2 < value.len ? hex_value(value.base[i + 1]) : -1;
        int low = high < 0 ? -1 : hex_value(value.base[i + 2]);
        text[size++] = (char)(low < 0 ? value.base[i] : high * 16 + low);
        i += low < 0 ? 0 : 2;
    }
    if (size == sizeof text)
        size = topo_utf8_trim(text, size);
    for (size_t i = 0; i < size;) {
        size_t width = text[i] ? topo_utf8_char(text + i, size - i) : 0;
        topo_buf_append(out, width ? text + i : REPLACEMENT_CHARACTER, width ? width : 3);
        i += width ? width : 1;
    }
}

topo_code rpc_code_of_http_status(uint64_t status) {
    switch (status) {
    case 400:
        return TOPO_INTERNAL;
    case 401:
        return TOPO_UNAUTHENTICATED;
    case 403:
        return TOPO_PERMISSION_DENIED;
    case 404:
        return TOPO_UNIMPLEMENTED;
    case 429:
    case 502:
    case 503:
    case 504:
        return TOPO_UNAVAILABLE;
    default:
        return TOPO_UNKNOWN;
    }
}

topo_code rpc_code_of_reset(uint32_t error_code) {
    switch (error_code) {
    case NGHTTP2_REFUSED_STREAM:
        return TOPO_UNAVAILABLE;
    case NGHTTP2_CANCEL:
        return TOPO_CANCELLED;
    case NGHTTP2_ENHANCE_YOUR_CALM:
        return TOPO_RESOURCE_EXHAUSTED;
    case NGHTTP2_INADEQUATE_SECURITY:
        return TOPO_PERMISSION_DENIED;
    default:
        return TOPO_INTERNAL;
    }
}
