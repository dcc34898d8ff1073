#include "client/lib/handle.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/id.h"
#include "client/lib/message.h"
#include "topod/v1/admin_service.pb-c.h"
#include "topod/v1/topology_service.pb-c.h"

#define IDLE_CHANNELS_MAX 16

typedef struct {
    uint64_t revision;
    bool deleted; /* by this client, and not seen since */
    char name[];
} known_job;

/* One lock serves all clients, so that fork() can hold it and leave no child with a lock that some
 * vanished thread had. Nothing waits while holding it. */
static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) {
    pthread_mutex_lock(&shared_lock);
}

static void unlock(void) {
    pthread_mutex_unlock(&shared_lock);
}

static void hold_lock_across_fork(void) {
    pthread_atfork(lock, unlock, unlock);
}

static bool load_tls(client_handle *client, topo_error *error) {
    const client_settings *settings = &client->settings;
    if (!settings->tls)
        return true;
    rpc_tls_options options = {
        .cert = settings->cert_file, .key = settings->key_file, .ca = settings->ca_file};
    client->tls = rpc_tls_new_client(&options, error);
    return client->tls != NULL;
}

client_handle *client_new(const client_options *options, topo_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, hold_lock_across_fork);

    client_handle *client = calloc(1, sizeof *client);
    if (!client) {
        topo_fail_memory(error);
        return NULL;
    }
    topo_list_init(&client->idle_channels);
    if (client_settings_init(&client->settings, options, error) && load_tls(client, error))
        return client;
    client_free(client);
    return NULL;
}

/* The channel that was given back last, or NULL. */
static client_channel *pop_idle(client_handle *client) {
    lock();
    topo_list *idle = topo_list_pop(&client->idle_channels);
    client->idle_count -= idle != NULL;
    unlock();
    return idle ? TOPO_CONTAINER_OF(idle, client_channel, idle) : NULL;
}

void client_close_idle(client_handle *client) {
    for (client_channel *channel; (channel = pop_idle(client));)
        client_channel_free(channel);
}

void client_free(client_handle *client) {
    if (!client)
        return;
    client_close_idle(client);
    TOPO_MAP_FOREACH (entry, &client->jobs)
        free(entry->value);
    topo_map_fini(&client->jobs);
    rpc_tls_unref(client->tls);
    client_settings_fini(&client->settings);
    free(client);
}

const char *client_server(const client_handle *client) {
    return client->settings.server;
}

const char *client_proxy_path(const client_handle *client) {
    return client->settings.proxy;
}

uint64_t client_timeout_ms(const client_handle *client) {
    return client->settings.timeout_ms;
}

client_channel *client_take_channel(client_handle *client, topo_error *error) {
    for (client_channel *channel; (channel = pop_idle(client)); client_channel_free(channel))
        if (client_channel_resume(channel))
            return channel;
    return client_channel_new(&client->settings, client->tls, error);
}

void client_return_channel(client_handle *client, client_channel *channel) {
    lock();
    bool keep = client->idle_count < IDLE_CHANNELS_MAX;
    if (keep) {
        topo_list_append(client->idle_channels.next, &channel->idle);
        client->idle_count++;
    }
    unlock();
    if (!keep)
        client_channel_free(channel);
}

static const char *job_of(const ProtobufCMessage *request) {
    const char *name = client_string(request, "job");
    return *name ? name : client_string(request, "spec.name");
}

/* With the lock held. NULL without memory. */
static known_job *need_job(client_handle *client, const char *name) {
    known_job *job = topo_map_gets(&client->jobs, name);
    if (job)
        return job;
    size_t size = strlen(name) + 1;
    job = calloc(1, sizeof *job + size);
    if (!job)
        return NULL;
    memcpy(job->name, name, size);
    if (topo_map_puts(&client->jobs, job->name, job))
        return job;
    free(job);
    return NULL;
}

static bool fill_freshness(client_handle *client, ProtobufCMessage *request, topo_arena *arena,
                           topo_error *error) {
    Topod__V1__Freshness **field = client_member(request, "freshness", PROTOBUF_C_TYPE_MESSAGE);
    if (!field || client_u64(request, "revision") != 0)
        return true;
    Topod__V1__Freshness freshness = TOPOD__V1__FRESHNESS__INIT;
    if (*field)
        freshness = **field;
    lock();
    const known_job *job = topo_map_gets(&client->jobs, job_of(request));
    if (job) {
        freshness.min_revision = TOPO_MAX(freshness.min_revision, job->revision);
        freshness.newest |= job->deleted;
    }
    unlock();
    if (job && !(*field = client_message_copy(&freshness.base, arena)))
        return topo_fail_memory(error);
    return true;
}

static bool fill_request_id(ProtobufCMessage *request, topo_arena *arena, topo_error *error) {
    char **id = client_member(request, "request_id", PROTOBUF_C_TYPE_STRING);
    if (!id || (*id && **id))
        return true;
    *id = topo_arena_alloc(arena, TOPO_ID_SIZE);
    return *id ? topo_random_id(*id, error) : topo_fail_memory(error);
}

ProtobufCMessage *client_prepare(client_handle *client, const ProtobufCMessage *request,
                                 topo_arena *arena, topo_error *error) {
    ProtobufCMessage *copy = client_message_copy(request, arena);
    bool ok =
        copy ? fill_request_id(copy, arena, error) && fill_freshness(client, copy, arena, error)
             : topo_fail_memory(error);
    return ok ? copy : NULL;
}

void client_observe(client_handle *client, const ProtobufCMessage *request,
                    const ProtobufCMessage *reply) {
    const char *name = job_of(request);
    const protobuf_c_boolean *dry_run = client_member(request, "dry_run", PROTOBUF_C_TYPE_BOOL);
    bool deleted = request->descriptor == &topod__v1__delete_job_request__descriptor;
    uint64_t revision = TOPO_MAX(client_u64(reply, "revision"), client_u64(reply, "job.revision"));
    if (!*name || (dry_run && *dry_run) || (revision == 0 && !deleted))
        return;
    lock();
    /* Without memory the reply is still good, and the next one is remembered in its place. */
    known_job *job = need_job(client, name);
    if (job && (deleted || revision > job->revision)) {
        job->revision = TOPO_MAX(job->revision, revision);
        job->deleted = deleted;
    }
    unlock();
}
