#include "rpc/resolve.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct rpc_resolver {
    uv_async_t wake;
    rpc_resolved_fn resolved;
    void *user;
    atomic_int owners;    /* the loop, and the thread */
    pthread_mutex_t lock; /* keeps the thread from waking a handle that is closing */
    bool abandoned;
    rpc_address address;
    bool ok;
    rpc_endpoints found;
    topo_error error;
};

static void release(rpc_resolver *resolver) {
    if (atomic_fetch_sub(&resolver->owners, 1) == 1) {
        pthread_mutex_destroy(&resolver->lock);
        free(resolver);
    }
}

static void on_closed(uv_handle_t *handle) {
    release(handle->data);
}

void rpc_resolver_cancel(rpc_resolver *resolver) {
    pthread_mutex_lock(&resolver->lock);
    resolver->abandoned = true;
    pthread_mutex_unlock(&resolver->lock);
    uv_close((uv_handle_t *)&resolver->wake, on_closed);
}

static void on_wake(uv_async_t *wake) {
    rpc_resolver *resolver = wake->data;
    rpc_resolver_cancel(resolver);
    resolver->resolved(resolver->user, resolver->ok ? &resolver->found : NULL,
                       resolver->ok ? NULL : &resolver->error);
}

static void *look_up(void *argument) {
    rpc_resolver *resolver = argument;
    resolver->ok = rpc_address_resolve(&resolver->address, &resolver->found, &resolver->error);
    pthread_mutex_lock(&resolver->lock);
    if (!resolver->abandoned)
        uv_async_send(&resolver->wake);
    pthread_mutex_unlock(&resolver->lock);
    release(resolver);
    return NULL;
}

static bool start_thread(rpc_resolver *resolver) {
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    resolver->owners++;
    int result = pthread_create(&thread, NULL, look_up, resolver);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (result == 0) {
        pthread_detach(thread);
        return true;
    }
    resolver->owners--;
    return topo_fail(&resolver->error, TOPO_UNAVAILABLE, "cannot start a thread to resolve %s: %s",
                     resolver->address.host, strerror(result));
}

rpc_resolver *rpc_resolve(uv_loop_t *loop, const rpc_address *address, rpc_resolved_fn resolved,
                          void *user, topo_error *error) {
    rpc_resolver *resolver = calloc(1, sizeof *resolver);
    if (!resolver || uv_async_init(loop, &resolver->wake, on_wake) != 0) {
        free(resolver);
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "out of memory");
        return NULL;
    }
    resolver->wake.data = resolver;
    resolver->resolved = resolved;
    resolver->user = user;
    resolver->owners = 1;
    resolver->address = *address;
    pthread_mutex_init(&resolver->lock, NULL);

    bool numeric = rpc_address_is_numeric(address, &resolver->found.items[0]);
    resolver->ok = numeric;
    resolver->found.count = numeric;
    if (numeric || !start_thread(resolver))
        uv_async_send(&resolver->wake);
    return resolver;
}
