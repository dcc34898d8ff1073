/* Groups as XLA prints them in HLO. */
#pragma once

#include "base/buf.h"
#include "topod/v1/layout.pb-c.h"

/* Appends "[2,4]<=[4,2]T(1,0)". */
void topo_append_xla_iota(topo_buf *out, const Topod__V1__IotaReplicaGroupListProto *iota);

/* Appends "{{0,2,4,6},{1,3,5,7}}". */
void topo_append_xla_groups(topo_buf *out, Topod__V1__ReplicaGroup *const *groups, size_t count);
