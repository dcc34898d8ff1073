#include "server/membership/core/hang/mismatch.h"

/* The group's earliest collective, as its member at `index` entered it; or NULL. */
static const Topod__V1__PendingOperation *entry_of(const srv_waits *waits,
                                                   const srv_wait_group *group, uint32_t index) {
    const Topod__V1__Stall *stall = waits->ranks[topo_member(&group->members, index)].stall;
    const Topod__V1__PendingOperation *operation;
    for (size_t i = 0; (operation = srv_stall_pending(stall, i)); i++)
        if (operation->group == group->key[0] && operation->sequence == group->earliest->sequence)
            return operation;
    return NULL;
}

static bool differ(const Topod__V1__PendingOperation *a, const Topod__V1__PendingOperation *b) {
    return strcmp(a->name, b->name) != 0;
}

/* Blames those that differ from the majority; with no majority, all. */
static bool find_mismatch_in(const srv_waits *waits, const srv_wait_group *group,
                             srv_finding *finding) {
    const Topod__V1__PendingOperation *common = NULL, *entry;
    uint32_t lead = 0, common_rank = 0, agreeing = 0, dissenting = 0;
    for (uint32_t i = 0; i < group->members.count; i++) { /* Boyer and Moore's vote */
        if (!(entry = entry_of(waits, group, i)))
            continue;
        if (lead == 0) {
            common = entry;
            common_rank = topo_member(&group->members, i);
        }
        lead = differ(entry, common) ? lead - 1 : lead + 1;
    }
    for (uint32_t i = 0; common && i < group->members.count; i++) {
        if (!(entry = entry_of(waits, group, i)))
            continue;
        if (!differ(entry, common)) {
            agreeing++;
            continue;
        }
        if (dissenting++ == 0)
            finding->other_operation = entry;
        srv_finding_blame(finding, topo_member(&group->members, i));
    }
    if (dissenting == 0)
        return false;
    for (uint32_t i = 0; agreeing <= dissenting && i < group->members.count; i++)
        if ((entry = entry_of(waits, group, i)) && !differ(entry, common))
            srv_finding_blame(finding, topo_member(&group->members, i));
    srv_finding_place(finding, TOPOD__V1__HANG__KIND__KIND_MISMATCH, group);
    finding->operation = common;
    finding->other_rank = common_rank;
    return true;
}

const srv_wait_group *srv_mismatch_find(const srv_waits *waits, srv_finding *finding) {
    for (uint32_t next = 0; next < waits->reached_count; next++) {
        const Topod__V1__Stall *stall = waits->ranks[waits->reached[next]].stall;
        const Topod__V1__PendingOperation *operation;
        for (size_t i = 0; (operation = srv_stall_pending(stall, i)); i++) {
            srv_wait_group *group = srv_waits_group(waits, operation);
            if (!group || group->compared || operation->sequence == 0)
                continue;
            group->compared = true;
            if (find_mismatch_in(waits, group, finding))
                return group;
        }
    }
    return NULL;
}
