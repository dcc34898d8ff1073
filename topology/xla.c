#include "topology/xla.h"

#include <inttypes.h>

static void append_numbers(topo_buf *out, const int64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        topo_buf_printf(out, "%s%" PRId64, i ? "," : "", numbers[i]);
}

void topo_append_xla_iota(topo_buf *out, const Topod__V1__IotaReplicaGroupListProto *iota) {
    topo_buf_printf(out, "[%" PRId64 ",%" PRId64 "]<=[", iota->num_replica_groups,
                    iota->num_devices_per_group);
    append_numbers(out, iota->iota_reshape_dims, iota->n_iota_reshape_dims);
    topo_buf_putc(out, ']');
    if (iota->n_iota_transpose_perm < 2)
        return;
    for (size_t i = 0; i < iota->n_iota_transpose_perm; i++)
        topo_buf_printf(out, "%s%" PRId32, i ? "," : "T(", iota->iota_transpose_perm[i]);
    topo_buf_putc(out, ')');
}

void topo_append_xla_groups(topo_buf *out, Topod__V1__ReplicaGroup *const *groups, size_t count) {
    topo_buf_putc(out, '{');
    for (size_t i = 0; i < count; i++) {
        topo_buf_puts(out, i ? ",{" : "{");
        append_numbers(out, groups[i]->replica_ids, groups[i]->n_replica_ids);
        topo_buf_putc(out, '}');
    }
    topo_buf_putc(out, '}');
}
