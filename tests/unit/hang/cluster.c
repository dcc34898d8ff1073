#include "tests/unit/hang/cluster.h"

#include "base/map.h"

static const Progress *progress_of(const void *context, uint32_t node_rank) {
    return ((const cluster *)context)->hosts[node_rank];
}

void cluster_init(cluster *self, JobSpec *spec, uint32_t ranks_a_host) {
    topo_job *unplaced = compile(spec);
    uint32_t ranks = unplaced->layout.rank_count, hosts = (ranks - 1) / ranks_a_host + 1;
    topo_job_free(unplaced);
    add_hosts(spec, TEXT("n[0-%u]", hosts - 1), ranks_a_host);
    self->job = compile(spec);
    self->world = (srv_hang_world){.job = self->job, .progress_of = progress_of, .context = self};
    self->hosts = TOPO_ARENA_NEW(&specs_arena, Progress *, hosts);
    self->stalls = TOPO_ARENA_NEW(&specs_arena, Stall *, ranks);
    for (uint32_t i = 0; i < hosts; i++) {
        self->hosts[i] = NEW(progress);
        self->hosts[i]->timeout_ms = TIMEOUT_MS;
    }
}

void cluster_fini(cluster *self) {
    topo_job_free(self->job);
    specs_reset(0);
}

Stall *cluster_stall(cluster *self, uint32_t rank, uint64_t still_ms) {
    Stall *stall = self->stalls[rank];
    if (!stall) {
        Progress *host = self->hosts[srv_hang_world_node(&self->world, rank)];
        *ADD(host, stalls) = self->stalls[rank] = stall = NEW(stall);
        stall->rank = rank;
        stall->state = TOPOD__V1__STALL__STATE__STATE_ALIVE;
        stall->collectives = NEW(collectives);
    }
    stall->still_ms = still_ms;
    return stall;
}

void cluster_advance(cluster *self, uint32_t rank) {
    Progress *host = self->hosts[srv_hang_world_node(&self->world, rank)];
    for (size_t i = 0; i < host->n_stalls; i++)
        if (host->stalls[i] == self->stalls[rank])
            host->stalls[i] = host->stalls[--host->n_stalls];
    self->stalls[rank] = NULL;
}

static topo_span span_of(const cluster *self, const char *axis) {
    return axis ? *topo_layout_find(&self->job->layout, axis)
                : topo_span_of_digit(srv_hang_world_size(&self->world), 1);
}

static uint32_t first_of(const topo_span *span, uint32_t rank) {
    return rank - topo_span_offset(span, topo_span_index(span, rank));
}

/* Alike for all groups of an axis, which the verdict must tell apart even so. */
static uint32_t id_of(const char *axis) {
    return axis ? (uint32_t)topo_hash(0, axis, strlen(axis)) : 0;
}

static uint64_t *count_of(Stall *stall, const char *axis) {
    Topod__V1__Collectives *collectives = stall->collectives;
    for (size_t i = 0; i < collectives->n_groups; i++)
        if (collectives->groups[i] == id_of(axis))
            return &collectives->entered[i];
    *ADD(collectives, groups) = id_of(axis);
    return ADD(collectives, entered);
}

Topod__V1__PendingOperation *cluster_wait(cluster *self, uint32_t rank, const char *axis,
                                          char *name, uint64_t sequence, uint64_t still_ms) {
    Stall *stall = cluster_stall(self, rank, still_ms);
    Topod__V1__PendingOperation *operation = NEW(pending_operation);
    *ADD(stall->collectives, pending) = operation;
    operation->group = id_of(axis);
    operation->name = name;
    operation->sequence = *count_of(stall, axis) = sequence;
    topo_span span = span_of(self, axis);
    *ADD(operation, firsts) = first_of(&span, rank);
    for (uint32_t i = 0; i < span.count; i++) {
        *ADD(operation, sizes) = span.digits[i].size;
        *ADD(operation, steps) = span.digits[i].step;
    }
    return operation;
}

void cluster_run(cluster *self, const char *const *axes, size_t count, uint32_t culprit,
                 size_t stop, uint64_t still_ms) {
    uint32_t ranks = srv_hang_world_size(&self->world);
    bool *halted = TOPO_ARENA_NEW(&specs_arena, bool, ranks);
    for (size_t at = 0; at <= count; at++) {
        const char *axis = at < count ? axes[at] : NULL;
        topo_span span = span_of(self, axis);
        bool *short_of_one = TOPO_ARENA_NEW(&specs_arena, bool, ranks); /* by first rank */
        halted[culprit] |= at == stop;
        for (uint32_t rank = 0; rank < ranks; rank++)
            short_of_one[first_of(&span, rank)] |= halted[rank];
        for (uint32_t rank = 0; rank < ranks; rank++) {
            Stall *stall = cluster_stall(self, rank, still_ms);
            if (halted[rank])
                continue;
            uint64_t sequence = ++*count_of(stall, axis);
            if ((halted[rank] = short_of_one[first_of(&span, rank)]))
                cluster_wait(self, rank, axis, "all_reduce", sequence, still_ms);
        }
    }
}

Topod__V1__Hang *cluster_verdict(cluster *self, bool failed) {
    bool suspected = false;
    for (uint32_t i = 0; i < self->job->devices.node_count; i++) {
        topo_error error;
        if (self->hosts[i] && !topo_progress_check(self->hosts[i], &error))
            fail_msg("%s", error.message);
        suspected |= srv_hang_suspected(self->hosts[i], failed);
    }
    Topod__V1__Hang *hang = srv_hang_find(&self->world, failed, &specs_arena);
    assert_true(suspected || !hang);
    return hang;
}
