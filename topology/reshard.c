#include "topology/reshard.h"

void topo_reshard_movement(const topo_job *from, const topo_job *to, Topod__V1__Movement *out) {
    (void)from;
    (void)to;
    topod__v1__movement__init(out);
    out->not_counted = "this version does not count them";
}
