#include "server/runtime/metrics.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/stderr.h"

#define CACHE_LINE 64

/* From a query answered in memory to a commit that waits for a slow disk. */
static const uint64_t bucket_bounds_ns[] = {
    10000,   25000,    50000,    100000,    250000,    500000,     1000000,    2500000,
    5000000, 10000000, 25000000, 100000000, 250000000, 1000000000, 2500000000, 10000000000,
};
#define BOUND_COUNT TOPO_COUNT(bucket_bounds_ns)

typedef _Atomic uint64_t cell;

typedef struct {
    cell buckets[BOUND_COUNT + 1]; /* not cumulative; the last is for all that is slower */
    cell sum_ns;
} histogram;

typedef struct {
    cell codes[TOPO_CODE_COUNT];
    histogram latency;
} method_cells;

struct srv_meter {
    size_t method_count;
    cell beat_ms;
    cell counters[SRV_COUNTER_COUNT];
    cell store_failures[SRV_STORE_OPERATION_COUNT];
    histogram store_latency[SRV_STORE_OPERATION_COUNT];
    method_cells methods[]; /* and one more, for unknown methods */
};

struct srv_metrics {
    const char **methods;
    size_t method_count;
    size_t meter_count;
    srv_meter *meters[];
};

static uint64_t get(const cell *from) {
    return atomic_load_explicit(from, memory_order_relaxed);
}

/* With one writer, no locked instruction is needed. */
static void add(cell *to, uint64_t amount) {
    atomic_store_explicit(to, get(to) + amount, memory_order_relaxed);
}

static void observe(histogram *into, uint64_t duration_ns) {
    size_t bucket = 0;
    while (bucket < BOUND_COUNT && duration_ns > bucket_bounds_ns[bucket])
        bucket++;
    add(&into->buckets[bucket], 1);
    add(&into->sum_ns, duration_ns);
}

static srv_meter *meter_new(size_t method_count) {
    /* The spare line keeps the next allocation's cells apart from these. */
    srv_meter *meter =
        calloc(1, sizeof *meter + (method_count + 1) * sizeof(method_cells) + CACHE_LINE);
    if (meter) {
        meter->method_count = method_count;
        srv_meter_beat(meter, topo_monotonic_ms());
    }
    return meter;
}

srv_metrics *srv_metrics_new(size_t meter_count, const char *const *methods, size_t method_count) {
    srv_metrics *metrics = calloc(1, sizeof *metrics + meter_count * sizeof *metrics->meters);
    if (!metrics)
        return NULL;
    metrics->meter_count = meter_count;
    metrics->method_count = method_count;
    metrics->methods = calloc(method_count + 1, sizeof *metrics->methods);
    bool ok = metrics->methods != NULL;
    for (size_t i = 0; ok && i <= method_count; i++)
        metrics->methods[i] = i < method_count ? methods[i] : "/unknown/unknown";
    for (size_t i = 0; ok && i < meter_count; i++) {
        metrics->meters[i] = meter_new(method_count);
        ok = metrics->meters[i] != NULL;
    }
    if (!ok) {
        srv_metrics_free(metrics);
        return NULL;
    }
    return metrics;
}

void srv_metrics_free(srv_metrics *metrics) {
    if (!metrics)
        return;
    for (size_t i = 0; i < metrics->meter_count; i++)
        free(metrics->meters[i]);
    free(metrics->methods);
    free(metrics);
}

srv_meter *srv_metrics_meter(srv_metrics *metrics, size_t index) {
    return metrics->meters[index];
}

void srv_meter_call(srv_meter *meter, size_t method, topo_code code, uint64_t duration_ns) {
    method_cells *cells = &meter->methods[TOPO_MIN(method, meter->method_count)];
    add(&cells->codes[code < TOPO_CODE_COUNT ? code : TOPO_UNKNOWN], 1);
    observe(&cells->latency, duration_ns);
}

void srv_meter_store(srv_meter *meter, srv_store_operation operation, bool failed,
                     uint64_t duration_ns) {
    add(&meter->store_failures[operation], failed);
    observe(&meter->store_latency[operation], duration_ns);
}

void srv_meter_count(srv_meter *meter, srv_counter counter) {
    add(&meter->counters[counter], 1);
}

void srv_meter_beat(srv_meter *meter, uint64_t now_ms) {
    atomic_store_explicit(&meter->beat_ms, now_ms, memory_order_relaxed);
}

uint64_t srv_metrics_silence_ms(const srv_metrics *metrics, size_t index, uint64_t now_ms) {
    uint64_t beat_ms = get(&metrics->meters[index]->beat_ms);
    return now_ms > beat_ms ? now_ms - beat_ms : 0;
}

bool srv_metrics_find_stuck(const srv_metrics *metrics, uint64_t now_ms, size_t *index) {
    for (*index = 0; *index < metrics->meter_count; ++*index)
        if (srv_metrics_silence_ms(metrics, *index, now_ms) >= SRV_STUCK_AFTER_MS)
            return true;
    return false;
}

/* The sum of a cell of the first meter, and of the same cell in each of the others. */
static uint64_t total(const srv_metrics *metrics, const cell *in_first) {
    ptrdiff_t offset = (const char *)in_first - (const char *)metrics->meters[0];
    uint64_t sum = 0;
    for (size_t i = 0; i < metrics->meter_count; i++)
        sum += get((const cell *)((const char *)metrics->meters[i] + offset));
    return sum;
}

void srv_metrics_describe(topo_buf *out, const char *name, const char *type, const char *help) {
    topo_buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

void srv_metrics_gauge(topo_buf *out, const char *name, const char *help, uint64_t value) {
    srv_metrics_describe(out, name, "gauge", help);
    topo_buf_printf(out, "%s %" PRIu64 "\n", name, value);
}

static void write_histogram(const srv_metrics *metrics, const histogram *in_first, const char *name,
                            const char *labels, topo_buf *out) {
    uint64_t count = 0;
    for (size_t i = 0; i < BOUND_COUNT; i++) {
        count += total(metrics, &in_first->buckets[i]);
        topo_buf_printf(out, "%s_bucket{%s,le=\"%g\"} %" PRIu64 "\n", name, labels,
                        (double)bucket_bounds_ns[i] / 1e9, count);
    }
    count += total(metrics, &in_first->buckets[BOUND_COUNT]);
    topo_buf_printf(out, "%s_bucket{%s,le=\"+Inf\"} %" PRIu64 "\n", name, labels, count);
    topo_buf_printf(out, "%s_sum{%s} %.9f\n", name, labels,
                    (double)total(metrics, &in_first->sum_ns) / 1e9);
    topo_buf_printf(out, "%s_count{%s} %" PRIu64 "\n", name, labels, count);
}

typedef struct {
    char text[256];
} label_set;

static label_set method_labels(const char *path) {
    label_set labels;
    const char *service = path + (path[0] == '/');
    const char *slash = strchrnul(service, '/');
    snprintf(labels.text, sizeof labels.text, "service=\"%.*s\",method=\"%s\"",
             (int)(slash - service), service, *slash ? slash + 1 : "");
    return labels;
}

static void write_calls(const srv_metrics *metrics, topo_buf *out) {
    const method_cells *cells = metrics->meters[0]->methods;
    srv_metrics_describe(out, "topod_calls_total", "counter", "Calls that have ended.");
    for (size_t i = 0; i <= metrics->method_count; i++) {
        label_set labels = method_labels(metrics->methods[i]);
        for (topo_code code = TOPO_OK; code < TOPO_CODE_COUNT; code++) {
            uint64_t count = total(metrics, &cells[i].codes[code]);
            if (count > 0 || code == TOPO_OK)
                topo_buf_printf(out, "topod_calls_total{%s,code=\"%s\"} %" PRIu64 "\n", labels.text,
                                topo_code_name(code), count);
        }
    }

    const char *name = "topod_call_duration_seconds";
    srv_metrics_describe(out, name, "histogram", "The time from a call's start to its end.");
    for (size_t i = 0; i <= metrics->method_count; i++) {
        label_set labels = method_labels(metrics->methods[i]);
        write_histogram(metrics, &cells[i].latency, name, labels.text, out);
    }
}

static void write_store(const srv_metrics *metrics, topo_buf *out) {
    static const char *const labels[SRV_STORE_OPERATION_COUNT] = {
        [SRV_STORE_COMMIT] = "operation=\"commit\"",
        [SRV_STORE_SYNC] = "operation=\"sync\"",
    };
    const srv_meter *first = metrics->meters[0];
    const char *name = "topod_store_duration_seconds";
    srv_metrics_describe(out, name, "histogram", "The time that the store took to answer.");
    for (size_t i = 0; i < SRV_STORE_OPERATION_COUNT; i++)
        write_histogram(metrics, &first->store_latency[i], name, labels[i], out);

    name = "topod_store_failures_total";
    srv_metrics_describe(out, name, "counter", "Operations that the store could not carry out.");
    for (size_t i = 0; i < SRV_STORE_OPERATION_COUNT; i++)
        topo_buf_printf(out, "%s{%s} %" PRIu64 "\n", name, labels[i],
                        total(metrics, &first->store_failures[i]));
}

static void write_counters(const srv_metrics *metrics, topo_buf *out) {
    static const struct {
        const char *name, *help;
    } counters[SRV_COUNTER_COUNT] = {
        [SRV_COUNT_CONNECTIONS_OPENED] = {"topod_connections_opened_total",
                                          "gRPC connections accepted."},
        [SRV_COUNT_CONNECTIONS_CLOSED] = {"topod_connections_closed_total",
                                          "gRPC connections that have ended."},
        [SRV_COUNT_CONNECTIONS_REFUSED] = {"topod_accept_pauses_total",
                                           "Times that new connections had to wait for room."},
        [SRV_COUNT_HANDSHAKES_FAILED] = {"topod_tls_handshake_failures_total",
                                         "TLS handshakes that failed."},
        [SRV_COUNT_RELOADS] = {"topod_reloads_total", "Reloads that took every file."},
        [SRV_COUNT_RELOADS_FAILED] = {"topod_reload_failures_total",
                                      "Reloads that met a bad file, and kept the old one."},
    };
    uint64_t values[SRV_COUNTER_COUNT];
    for (size_t i = 0; i < SRV_COUNTER_COUNT; i++) {
        values[i] = total(metrics, &metrics->meters[0]->counters[i]);
        srv_metrics_describe(out, counters[i].name, "counter", counters[i].help);
        topo_buf_printf(out, "%s %" PRIu64 "\n", counters[i].name, values[i]);
    }

    /* A connection may have come and gone between the two reads. */
    uint64_t opened = values[SRV_COUNT_CONNECTIONS_OPENED];
    uint64_t closed = TOPO_MIN(opened, values[SRV_COUNT_CONNECTIONS_CLOSED]);
    srv_metrics_describe(out, "topod_connections", "gauge", "Open gRPC connections.");
    topo_buf_printf(out, "topod_connections %" PRIu64 "\n", opened - closed);
}

void srv_metrics_write(const srv_metrics *metrics, uint64_t now_ms, topo_buf *out) {
    write_calls(metrics, out);
    write_store(metrics, out);
    write_counters(metrics, out);
    srv_metrics_describe(out, "topod_log_lines_dropped_total", "counter",
                         "Lines lost while nobody read the log.");
    topo_buf_printf(out, "topod_log_lines_dropped_total %" PRIu64 "\n", topo_stderr_dropped());

    const char *name = "topod_loop_silence_seconds";
    srv_metrics_describe(out, name, "gauge",
                         "The time since an event loop last beat. Loop 0 is the coordinator.");
    for (size_t i = 0; i < metrics->meter_count; i++)
        topo_buf_printf(out, "%s{loop=\"%zu\"} %.3f\n", name, i,
                        (double)srv_metrics_silence_ms(metrics, i, now_ms) / 1e3);
}
