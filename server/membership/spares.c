#include "server/membership/spares.h"

topo_candidate *srv_spares_list(const srv_roster *roster, topo_arena *arena) {
    topo_candidate *spares = TOPO_ARENA_NEW(arena, topo_candidate, roster->found.spare_count);
    for (size_t i = 0; spares && i < roster->found.spare_count; i++) {
        const srv_claim *claim = roster->found.spares[i];
        const Topod__V1__Host *host = claim->record->host;
        uint32_t devices = host->devices || claim->seat != SRV_NO_SEAT ? host->devices : 1;
        spares[i] = (topo_candidate){host->name, devices, host->location, host->n_location};
    }
    return spares;
}

static topo_vacancy vacancy_at(const srv_roster *roster, uint32_t seat) {
    const srv_seat *at = &roster->seats[seat];
    const Topod__V1__Host *said = at->claim  ? at->claim->record->host
                                  : at->loss ? at->loss->host
                                             : NULL;
    return (topo_vacancy){seat, said ? said->location : NULL, said ? said->n_location : 0,
                          "was lost"};
}

const topo_candidate *srv_spares_nearest(const srv_roster *roster, uint32_t seat,
                                         topo_candidate *spares, size_t count) {
    topo_vacancy vacancy = vacancy_at(roster, seat);
    return topo_assign_nearest(roster->job, &vacancy, spares, count);
}

srv_assignment *srv_spares_assign(const srv_roster *roster, topo_arena *arena, topo_buf *comment) {
    const srv_findings *found = &roster->found;
    if (srv_roster_assigned(roster) ? !found->overdue || !found->spare_count
                                    : found->present_ranks < roster->job->layout.rank_count)
        return NULL;
    topo_vacancy *vacancies = TOPO_ARENA_NEW(arena, topo_vacancy, roster->job->devices.node_count);
    topo_assign_request request = {vacancies, 0, srv_spares_list(roster, arena),
                                   found->spare_count};
    for (uint32_t seat = 0; vacancies && seat < roster->job->devices.node_count; seat++)
        if (roster->seats[seat].overdue)
            vacancies[request.vacancy_count++] = vacancy_at(roster, seat);
    topo_assign_result result;
    if ((arena->failed = arena->failed || !topo_assign(roster->job, &request, arena, &result)))
        return NULL;
    if (result.assignment)
        topo_buf_puts(comment, result.comment);
    return result.assignment;
}
