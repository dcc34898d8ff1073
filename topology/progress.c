#include "topology/progress.h"

#include <string.h>

static bool at_most(const char *field, size_t count, unsigned limit, topo_error *error) {
    return count <= limit || topo_fail(error, TOPO_INVALID_ARGUMENT, "%s has %zu, and may have %u",
                                       field, count, limit);
}

static bool as_many(const char *fields, size_t a, size_t b, topo_error *error) {
    return a == b || topo_fail(error, TOPO_INVALID_ARGUMENT,
                               "%s have %zu and %zu, and must have as many", fields, a, b);
}

static bool check_operation(const Topod__V1__PendingOperation *operation, topo_error *error) {
    for (const char *at = operation->name; *at; at++)
        if (*at < ' ' || *at > '~')
            return topo_fail(error, TOPO_INVALID_ARGUMENT, "pending.name is not printable ASCII");
    return at_most("pending.name, in bytes,", strlen(operation->name), TOPO_MAX_OPERATION_NAME,
                   error) &&
           at_most("pending.firsts", operation->n_firsts, TOPO_MAX_FIRSTS, error) &&
           at_most("pending.sizes", operation->n_sizes, TOPO_MAX_DIGITS, error) &&
           as_many("pending.sizes and steps", operation->n_sizes, operation->n_steps, error);
}

bool topo_collectives_check(const Topod__V1__Collectives *collectives, topo_error *error) {
    bool ok = at_most("pending", collectives->n_pending, TOPO_MAX_PENDING, error) &&
              at_most("groups", collectives->n_groups, TOPO_MAX_COUNTED_GROUPS, error) &&
              as_many("groups and entered", collectives->n_groups, collectives->n_entered, error);
    for (size_t i = 0; ok && i < collectives->n_pending; i++)
        ok = check_operation(collectives->pending[i], error);
    return ok;
}

bool topo_progress_check(const Topod__V1__Progress *progress, topo_error *error) {
    if (!at_most("progress, in bytes,", protobuf_c_message_get_packed_size(&progress->base),
                 TOPO_MAX_PROGRESS, error))
        return false;
    if (progress->n_stalls > 0 && progress->timeout_ms == 0)
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "progress has stalls, but no timeout_ms");
    for (size_t i = 0; i < progress->n_waiting_percent; i++)
        if (!at_most("progress.waiting_percent", progress->waiting_percent[i], 100, error))
            return false;
    for (size_t i = 0; i < progress->n_stalls; i++) {
        const Topod__V1__Collectives *collectives = progress->stalls[i]->collectives;
        if (collectives && !topo_collectives_check(collectives, error)) {
            topo_error_prefix(error, "progress.stalls[%zu].collectives", i);
            return false;
        }
    }
    return true;
}

topo_members topo_members_of(const Topod__V1__PendingOperation *operation, uint32_t rank_count) {
    static const topo_members unknown = {.span.size = 1};
    topo_members members = {.firsts = operation->firsts, .span.size = 1};
    uint64_t count = operation->n_firsts, last = 0;
    for (size_t i = 0; i < operation->n_firsts; i++)
        last = TOPO_MAX(last, operation->firsts[i]);
    for (size_t i = 0; i < operation->n_sizes; i++) {
        topo_digit digit = {operation->sizes[i], operation->steps[i]};
        count *= digit.size;
        if (count == 0 || count > rank_count)
            return unknown;
        last += (uint64_t)(digit.size - 1) * digit.step;
        members.span.size *= digit.size;
        members.span.digits[members.span.count++] = digit;
    }
    if (last >= rank_count || count > rank_count)
        return unknown;
    members.count = (uint32_t)count;
    return members;
}
