/* What the daemon counts, and whether its loops still turn.
 *
 * Each loop has a meter, which only its own thread writes: counting is a plain load and store, with
 * no lock and no cache line shared between writers. A scrape, on any thread, sums the meters.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

/* Each loop beats this often, and is stuck once it has been silent for that long. */
#define SRV_BEAT_INTERVAL_MS 1000
#define SRV_STUCK_AFTER_MS 10000

typedef struct srv_metrics srv_metrics;
typedef struct srv_meter srv_meter;

typedef enum {
    SRV_COUNT_CONNECTIONS_OPENED,
    SRV_COUNT_CONNECTIONS_CLOSED,
    SRV_COUNT_CONNECTIONS_REFUSED, /* accepting has paused, at the limit */
    SRV_COUNT_HANDSHAKES_FAILED,
    SRV_COUNT_RELOADS,
    SRV_COUNT_RELOADS_FAILED,
    SRV_COUNTER_COUNT,
} srv_counter;

typedef enum {
    SRV_STORE_COMMIT,
    SRV_STORE_SYNC,
    SRV_STORE_OPERATION_COUNT,
} srv_store_operation;

/* Makes `meter_count` meters: the coordinator's is number 0, and the worker loops' follow.
 * `methods` are paths such as "/topod.v1.AdminService/GetJob". The array is copied; the strings
 * must outlast the result. Returns NULL without memory. */
TOPO_MUST_USE srv_metrics *srv_metrics_new(size_t meter_count, const char *const *methods,
                                           size_t method_count);
void srv_metrics_free(srv_metrics *metrics);

srv_meter *srv_metrics_meter(srv_metrics *metrics, size_t index);

/* The next four are for the meter's own thread. */

/* A call has ended. `method` is a position in `methods`; any other value is an unknown method. */
void srv_meter_call(srv_meter *meter, size_t method, topo_code code, uint64_t duration_ns);
void srv_meter_store(srv_meter *meter, srv_store_operation operation, bool failed,
                     uint64_t duration_ns);
void srv_meter_count(srv_meter *meter, srv_counter counter);
/* `now_ms` is from topo_monotonic_ms. */
void srv_meter_beat(srv_meter *meter, uint64_t now_ms);

/* The rest is for any thread. */

/* How long ago a meter last beat, or was made. */
uint64_t srv_metrics_silence_ms(const srv_metrics *metrics, size_t index, uint64_t now_ms);

/* Whether any loop is stuck, and if so the number of the first one's meter. */
bool srv_metrics_find_stuck(const srv_metrics *metrics, uint64_t now_ms, size_t *index);

/* Appends all that the meters hold, in Prometheus's text format. */
void srv_metrics_write(const srv_metrics *metrics, uint64_t now_ms, topo_buf *out);

/* Appends the two lines that come before a metric's samples. */
void srv_metrics_describe(topo_buf *out, const char *name, const char *type, const char *help);

/* Appends a gauge that has no labels. */
void srv_metrics_gauge(topo_buf *out, const char *name, const char *help, uint64_t value);
