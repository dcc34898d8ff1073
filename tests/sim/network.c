/* Join streams, as client/lib/follow.c and server/membership/stream.c keep them: each end has only
 * the latest message, gives up on the other after a silence, and the launcher tries again for ever.
 */
#include <stdlib.h>

#include "client/cli/support/alloc.h"
#include "rpc/copy.h"
#include "rpc/decode.h"
#include "server/membership/core/requests.h"
#include "tests/sim/sim.h"

#define HEARTBEAT_MS 3000
#define PATIENCE_MS 8000
#define RESEND_MS 300

struct sim_stream {
    sim_machine *machine;
    sim_daemon *daemon;
    uint32_t daemon_life;
    Topod__V1__Host *host;
    srv_session *session;
    bool joined, left;                          /* as far as the daemon knows */
    bool hung_up, ended;                        /* by the launcher, and by the daemon */
    bool told;                                  /* the hang-up can be heard of */
    bool beats;                                 /* either end is watching the other */
    uint64_t daemon_heard_ms, machine_heard_ms; /* or had reason not to */
    uint64_t passed_ms;                         /* when the daemon last got anything */
    topo_buf *up, *down;                        /* what is on its way, or NULL */
    topo_code code;
    const char *message;
};

static bool is_open(const sim_stream *stream) {
    return stream->machine->link == SIM_CONNECTED;
}

static bool has_daemon(const sim_stream *stream) {
    return stream->daemon->process.life == stream->daemon_life;
}

static topo_buf *encode(sim *s, const void *message) {
    topo_buf *bytes = CLI_ARENA_NEW(&s->arena, topo_buf, 1);
    bytes->size = protobuf_c_message_get_packed_size(message);
    bytes->data = cli_need(topo_arena_alloc(&s->arena, bytes->size));
    protobuf_c_message_pack(message, (uint8_t *)bytes->data);
    return bytes;
}

static uint64_t latency(sim *s) {
    return sim_random(s, 1, sim_random(s, 0, 40) ? 20 : 600);
}

/* ---- The launcher's end ---- */

static void on_connect(sim *s, sim_event *event);

static void retry(sim_machine *machine, const char *why) {
    sim_hang_up(machine, true);
    cli_steps_trouble(&machine->steps, why, machine->s->now_ms);
    sim_after(machine->s, sim_random(machine->s, 20, 1000), &machine->process, on_connect, machine,
              NULL, 0);
    sim_machine_run(machine);
}

static void on_down(sim *s, sim_event *event) {
    sim_stream *stream = event->target;
    sim_machine *machine = stream->machine;
    if (machine->stream != stream)
        return;
    if (!is_open(stream)) {
        sim_after(s, RESEND_MS, &machine->process, on_down, stream, NULL, 0);
        return;
    }
    if (stream->down) {
        Topod__V1__JoinResponse *reply = cli_need(topod__v1__join_response__unpack(
            NULL, stream->down->size, (const uint8_t *)stream->down->data));
        stream->down = NULL;
        cli_steps_hear(&machine->steps, reply);
        rpc_copy_free(machine->reply);
        machine->reply = reply;
        cli_steps_trouble(&machine->steps, NULL, s->now_ms);
        sim_machine_run(machine);
    }
    if (!stream->ended || machine->stream != stream)
        return;
    if (stream->code == TOPO_UNAVAILABLE || stream->code == TOPO_ABORTED ||
        (stream->code == TOPO_NOT_FOUND && !machine->reply &&
         s->now_ms < machine->started_ms + SIM_WAIT_MS)) {
        retry(machine, stream->message);
        return;
    }
    sim_hang_up(machine, true);
    cli_steps_leave(&machine->steps, 1, "%s", stream->message);
    sim_machine_run(machine);
}

static void post_down(sim_stream *stream) {
    sim *s = stream->machine->s;
    if (stream->machine->stream == stream)
        sim_after(s, latency(s), &stream->machine->process, on_down, stream, NULL, 0);
}

bool sim_stream_send(void *arg, const Topod__V1__JoinResponse *reply) {
    sim_stream *stream = arg;
    stream->down = encode(stream->machine->s, reply);
    post_down(stream);
    return true;
}

static void end(sim_stream *stream, topo_code code, const char *message) {
    if (stream->ended)
        return;
    stream->ended = true;
    stream->code = code;
    stream->message = cli_arena_printf(&stream->machine->s->arena, "%s", message);
    post_down(stream);
}

void sim_stream_end(void *arg, const topo_error *error, bool refused) {
    (void)refused;
    sim_stream *stream = arg;
    stream->session = NULL;
    end(stream, error ? error->code : TOPO_UNAVAILABLE, error ? error->message : "it was closed");
}

/* ---- The daemon's end ---- */

static void on_heartbeat(sim *s, sim_event *event);

uint64_t sim_stream_heard_ms(void *arg) {
    return ((const sim_stream *)arg)->passed_ms;
}

static void leave(sim_stream *stream, bool silent) {
    if (stream->session && !stream->left) {
        stream->left = true;
        srv_members_leave(stream->daemon->members, stream->session, silent);
        sim_daemon_end(stream->daemon);
    }
}

static void on_up(sim *s, sim_event *event) {
    sim_stream *stream = event->target;
    sim_daemon *daemon = stream->daemon;
    if (stream->ended || stream->left)
        return;
    /* What had arrived before the daemon was paused is read now, whatever has happened since. */
    if (!event->number && !is_open(stream)) {
        if (!stream->hung_up || stream->session)
            sim_after(s, RESEND_MS, NULL, on_up, stream, NULL, 0);
        return;
    }
    if (!event->number) {
        if (has_daemon(stream))
            sim_after(s, 0, &daemon->process, on_up, stream, NULL, 0)->number = 1;
        return;
    }
    Topod__V1__JoinRequest *reports = NULL;
    topo_error error;
    if (stream->up) {
        reports = cli_need(topod__v1__join_request__unpack(NULL, stream->up->size,
                                                           (const uint8_t *)stream->up->data));
        if (!srv_check_join(reports, false, &error))
            sim_fail(s, "%s sent a bad report: %s", stream->machine->name, error.message);
    }
    stream->up = NULL;
    stream->passed_ms = s->now_ms;
    if (!stream->joined) {
        stream->joined = true;
        stream->daemon_heard_ms = s->now_ms;
        stream->session = srv_members_join(daemon->members, stream, stream->host, reports,
                                           sim_daemon_begin(daemon), &error);
        if (!stream->session)
            end(stream, error.code, error.message);
        else if (!stream->beats)
            sim_after(s, HEARTBEAT_MS, NULL, on_heartbeat, stream, NULL, 0);
    } else if (reports) {
        srv_members_report(daemon->members, stream->session, reports);
    }
    sim_daemon_end(daemon);
    if (stream->hung_up && stream->told)
        leave(stream, false);
}

static void post_up(sim_stream *stream) {
    sim_after(stream->machine->s, latency(stream->machine->s), NULL, on_up, stream, NULL, 0);
}

void sim_send_reports(sim_machine *machine) {
    if (!machine->stream)
        return;
    machine->stream->up = encode(machine->s, machine->reports);
    post_up(machine->stream);
}

void sim_hang_up(sim_machine *machine, bool told) {
    sim_stream *stream = machine->stream;
    if (!stream)
        return;
    machine->stream = NULL;
    stream->hung_up = true;
    stream->told = told;
    if (told)
        post_up(stream);
}

/* ---- Both ends ---- */

static void on_heartbeat(sim *s, sim_event *event) {
    sim_stream *stream = event->target;
    sim_machine *machine = stream->machine;
    bool daemon_runs = has_daemon(stream) && !stream->daemon->process.paused;
    bool machine_runs = machine->stream == stream && !machine->process.paused;
    if (machine_runs && is_open(stream) && !has_daemon(stream))
        end(stream, TOPO_UNAVAILABLE, "the connection was reset");
    /* Neither end holds a pause of its own against the other. */
    bool passes = is_open(stream) && daemon_runs && machine_runs && !stream->left;
    if (passes)
        stream->passed_ms = s->now_ms;
    if (passes || !daemon_runs)
        stream->daemon_heard_ms = s->now_ms;
    if (passes || !machine_runs)
        stream->machine_heard_ms = s->now_ms;
    if (s->now_ms >= stream->daemon_heard_ms + SIM_HOST_TIMEOUT_MS && !stream->left) {
        leave(stream, true);
        end(stream, TOPO_UNAVAILABLE, "no heartbeat came in time");
    }
    if (s->now_ms >= stream->machine_heard_ms + PATIENCE_MS)
        retry(machine, "the daemon has stopped answering");
    stream->beats = machine->stream == stream || (stream->session && !stream->left);
    if (stream->beats)
        sim_after(s, HEARTBEAT_MS, NULL, on_heartbeat, stream, NULL, 0);
}

static void on_no_answer(sim *s, sim_event *event) {
    (void)s;
    retry(event->target, "cannot connect");
}

static void on_connect(sim *s, sim_event *event) {
    sim_machine *machine = event->target;
    sim_daemon *daemon = &s->daemons[machine->tries++ % s->config.daemons];
    if (machine->link != SIM_CONNECTED || !sim_is_running(&daemon->process)) {
        bool refused = machine->link == SIM_RESET ||
                       (machine->link == SIM_CONNECTED && !daemon->process.alive);
        sim_after(s, refused ? 1 : sim_random(s, 1000, 2000), &machine->process, on_no_answer,
                  machine, NULL, 0);
        return;
    }
    sim_stream *stream = machine->stream = CLI_ARENA_NEW(&s->arena, sim_stream, 1);
    *stream = (sim_stream){machine,
                           daemon,
                           daemon->process.life,
                           cli_need(rpc_copy_into(&machine->host.base, &s->arena)),
                           .beats = true,
                           .daemon_heard_ms = s->now_ms,
                           .machine_heard_ms = s->now_ms};
    sim_send_reports(machine);
    sim_after(s, HEARTBEAT_MS, NULL, on_heartbeat, stream, NULL, 0);
}

void sim_connect(sim_machine *machine) {
    machine->tries = sim_random(machine->s, 0, SIM_MAX_DAEMONS);
    sim_after(machine->s, 1, &machine->process, on_connect, machine, NULL, 0);
}

static void on_reset(sim *s, sim_event *event) {
    (void)s;
    sim_stream *stream = event->target;
    if (event->process == &stream->daemon->process)
        leave(stream, false);
    else if (stream->machine->stream == stream)
        retry(stream->machine, "the connection was reset");
}

void sim_set_link(sim_machine *machine, sim_link link) {
    sim_stream *stream = machine->stream;
    machine->link = link;
    if (link != SIM_RESET || !stream)
        return;
    if (has_daemon(stream))
        sim_after(machine->s, latency(machine->s), &stream->daemon->process, on_reset, stream, NULL,
                  0);
    sim_after(machine->s, latency(machine->s), &machine->process, on_reset, stream, NULL, 0);
}
