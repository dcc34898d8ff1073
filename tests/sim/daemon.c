/* A daemon: the real membership core, with the simulation in place of its driver. */
#include <inttypes.h>
#include <stdio.h>

#include "client/cli/support/alloc.h"
#include "tests/sim/sim.h"

#define EPOCH_MS 1700000000000
#define TEND_MS 2000

srv_time sim_daemon_begin(sim_daemon *daemon) {
    const sim_head *head = &daemon->head;
    srv_time now = {daemon->s->now_ms, EPOCH_MS + (int64_t)daemon->s->now_ms + daemon->skew_ms};
    srv_job_view view = {head->newest    ? SRV_JOB_READY
                         : head->version ? SRV_JOB_DELETED
                                         : SRV_JOB_UNKNOWN,
                         head->version, head->last_revision};
    if (head->newest) {
        view.oldest_revision = head->oldest_revision;
        view.compiled = head->newest->job;
        view.comment = head->newest->comment;
        view.digest = head->version;
        view.inherited = head->newest->made_ms <= daemon->started_ms;
    }
    srv_members_set_job(daemon->members, &view, now);
    return now;
}

static void on_timer(sim *s, sim_event *event) {
    (void)s;
    sim_daemon *daemon = event->target;
    srv_members_step(daemon->members, sim_daemon_begin(daemon));
    sim_daemon_end(daemon);
}

void sim_daemon_end(sim_daemon *daemon) {
    sim_wake(daemon->s, &daemon->process, srv_members_due_ms(daemon->members), on_timer, daemon);
}

/* ---- Effects ---- */

static void on_published(sim_daemon *daemon, const topo_error *error) {
    srv_members_published(daemon->members, error, sim_daemon_begin(daemon));
    sim_daemon_end(daemon);
}

static void on_decided(sim_daemon *daemon, const topo_error *error) {
    srv_members_decided(daemon->members, error, sim_daemon_begin(daemon));
    sim_daemon_end(daemon);
}

static void on_synced(sim_daemon *daemon, const topo_error *error) {
    srv_members_synced(daemon->members, error);
    sim_daemon_end(daemon);
}

static bool publish(void *daemon, const srv_record *records, size_t count) {
    sim_store_write(daemon, records, count, false, on_published);
    return true;
}

static bool write_runs(void *daemon, const srv_record *records, size_t count) {
    sim_store_write(daemon, records, count, true, on_decided);
    return true;
}

static bool assign(void *daemon, const srv_assignment *assignment, const char *comment) {
    sim_store_assign(daemon, assignment, comment, on_decided);
    return true;
}

static void sync_store(void *daemon) {
    sim_store_write(daemon, NULL, 0, false, on_synced);
}

static bool announce(void *user, uint64_t revision, uint64_t digest,
                     const Topod__V1__WatchResponse *state) {
    (void)user;
    (void)revision;
    (void)digest;
    (void)state;
    return true;
}

static void log_event(void *user, topo_log_level level, const char *message,
                      const topo_log_field *fields, size_t count) {
    (void)level;
    const sim_daemon *daemon = user;
    if (!daemon->s->verbose)
        return;
    topo_buf line = {0};
    for (size_t i = 1; i < count; i++) {
        if (fields[i].value)
            topo_buf_printf(&line, " %s=%s", fields[i].name, fields[i].value);
    }
    sim_trace(daemon->s, "daemon %td: %s%s", daemon - daemon->s->daemons, message,
              topo_buf_text(&line));
    topo_buf_fini(&line);
}

static const srv_members_effects effects = {sim_stream_send, sim_stream_end, sim_stream_heard_ms,
                                            publish,         write_runs,     assign,
                                            sync_store,      announce,       log_event};

/* ---- Life ---- */

static void on_tend(sim *s, sim_event *event) {
    sim_daemon *daemon = event->target;
    if (daemon->process.life != event->number)
        return;
    sim_store_tend(daemon);
    sim_after(s, TEND_MS, NULL, on_tend, daemon, NULL, 0)->number = event->number;
}

void sim_daemon_start(sim_daemon *daemon) {
    sim *s = daemon->s;
    if (daemon->process.alive)
        return;
    sim_process_start(&daemon->process);
    snprintf(daemon->id, sizeof daemon->id, "%016" PRIx64, sim_random(s, 0, UINT64_MAX >> 8));
    srv_members_config config = {&effects,           daemon,           "job",
                                 daemon->id,         s->config.shared, SIM_HOST_TIMEOUT_MS,
                                 s->config.grace_ms, SIM_LEASE_MS};
    daemon->members = cli_need(srv_members_new(&config, (srv_time){s->now_ms}));
    daemon->head = (sim_head){0};
    daemon->loaded = false;
    daemon->started_ms = s->now_ms;
    sim_after(s, 1, NULL, on_tend, daemon, NULL, 0)->number = daemon->process.life;
}

void sim_daemon_kill(sim_daemon *daemon) {
    if (!daemon->process.alive)
        return;
    sim_process_kill(&daemon->process);
    sim_store_end_lease(daemon->s, daemon);
    srv_members_free(daemon->members);
    daemon->members = NULL;
}

sim_daemon *sim_daemon_any(sim *s) {
    SIM_FOREACH (daemon, s->daemons) {
        if (!sim_is_running(&daemon->process) || !daemon->fed)
            continue;
        bool current = srv_members_refresh(daemon->members, sim_daemon_begin(daemon));
        sim_daemon_end(daemon);
        if (current)
            return daemon;
    }
    return NULL;
}

bool sim_replace(sim *s, sim_machine *old) {
    sim_daemon *daemon = sim_daemon_any(s);
    Topod__V1__ReplaceHostRequest asked = TOPOD__V1__REPLACE_HOST_REQUEST__INIT;
    asked.old_host = old->name;
    const char *comment;
    topo_error error;
    const srv_assignment *assignment =
        daemon ? srv_members_plan_replacement(daemon->members, &asked, &s->arena, &comment, &error)
               : NULL;
    if (assignment) {
        sim_store_assign(daemon, assignment, comment, NULL);
        s->barred |= 1ull << (old - s->machines);
    }
    return assignment != NULL;
}
