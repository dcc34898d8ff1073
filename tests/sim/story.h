/* What stories are told with. The five rules are checked throughout, as in any simulation. */
#pragma once

#include "tests/sim/sim.h"
#include "tests/unit/test.h"

#define GRACE_S 30

static sim s;

#define N(number) (&s.machines[number])

static inline void pass_ms(uint64_t ms) {
    if (setjmp(s.escape))
        fail_msg("%s", s.verdict);
    sim_run(&s, ms);
}

static inline void pass(uint64_t seconds) {
    pass_ms(seconds * SIM_SECOND);
}

/* Applies a job, by default with a rank for each host, and launches the first `launched` machines.
 */
static inline void begin(sim_config config, uint32_t launched) {
    config.devices = TOPO_MAX(config.devices, 1);
    config.tp = TOPO_MAX(config.tp, 1);
    config.daemons = TOPO_MAX(config.daemons, 1);
    config.grace_ms = config.grace_ms ? config.grace_ms : GRACE_S * SIM_SECOND;
    s = (sim){0};
    sim_init(&s, &config, 1);
    for (uint32_t i = 0; i < launched; i++) {
        sim_launch(N(i));
        pass(1);
    }
    pass(3);
}

static inline int end(void **state) {
    (void)state;
    sim_fini(&s);
    return 0;
}

static inline const Topod__V1__GetStatusResponse *status(void) {
    return srv_members_status(sim_daemon_any(&s)->members, &s.arena);
}

static inline const srv_run *run(void) {
    return status()->run;
}

/* The machines that have workers, such as "0 2". */
static inline const char *working(void) {
    topo_buf text = {0};
    SIM_FOREACH (machine, s.machines) {
        if (sim_workers_on(machine) && !sim_workers_on(machine)->ending)
            topo_buf_printf(&text, "%s%s", text.size ? " " : "", machine->name + 1);
    }
    const char *kept = topo_arena_strdup(&s.arena, topo_buf_text(&text));
    topo_buf_fini(&text);
    return kept;
}

static inline void kill_host(uint32_t number) {
    sim_excuse(&s, N(number));
    sim_kill(N(number), false);
}

/* Returns the seconds until the next attempt runs. */
static inline uint64_t fail_on(uint32_t number) {
    sim_workers *workers = sim_workers_on(N(number));
    const sim_attempt *failed = workers->attempt, *next;
    uint64_t seconds = 0;
    sim_workers_fail(workers);
    do {
        pass(1);
        assert_true(++seconds < 100);
    } while (!(next = sim_running(&s, failed->world)) || next == failed);
    return (next->started_ms - failed->failed_ms) / SIM_SECOND;
}

#define STORY(name) cmocka_unit_test_teardown(name, end)
