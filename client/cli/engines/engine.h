/* Engines: programs that number their own ranks from flags, instead of reading torchrun's
 * variables.
 *
 * An engine turns a job, and a host's part in it, into the processes to start there. It does no I/O
 * but to read a file of flags that the user names. All results lie in the arena.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "topology/devices.h"
#include "topology/layout.h"
#include "topology/partition.h"

/* What engines need to know of a job. It has one world, or one for each independent replica, and an
 * engine knows of its own world alone. */
typedef struct {
    const char *name;
    uint32_t rank_count;           /* of all worlds */
    topo_span replicas;            /* the job's dp axis */
    bool independent;              /* each replica is a world */
    topo_layout layout;            /* of one world */
    uint32_t replica_size;         /* in ranks */
    const Topod__V1__Model *model; /* never NULL */
    topo_partition layers;
    bool dense; /* its model is known, and has no experts */
} cli_engine_job;

/* A host's part in one world. */
typedef struct {
    const char *name;
    const uint32_t *ranks; /* of the job, ascending */
    uint32_t rank_count;
    uint32_t node_rank, node_count; /* among the world's hosts */
    /* The world's first host, and two ports that are free there. The user's flags may name other
     * ports, and another address unless this one is `fixed`. */
    const char *address;
    bool address_fixed;
    uint16_t master_port, rpc_port;
    uint32_t position;  /* of this world among those on the host, which take consecutive ports */
    uint16_t http_port; /* not 0: in place of the user's, or the engine's default */
} cli_engine_host;

typedef struct {
    char **args;           /* the user's words, and then the job's; ends with NULL */
    const char *variable;  /* "NAME=VALUE" that it needs, or NULL */
    uint32_t first, count; /* the host's ranks that it stands for, by position */
} cli_engine_process;

typedef struct {
    cli_engine_process *items;
    size_t count;
} cli_engine_processes;

typedef struct {
    const char *name;
    bool one_a_host; /* false: a process a rank, all with the same flags, and `host` is not used */
    /* `words` are the user's, and end with NULL. Fails if the engine cannot start the job, would
     * number its ranks differently, or is told otherwise by the user. */
    bool (*plan)(const cli_engine_job *job, const cli_engine_host *host, char *const *words,
                 cli_engine_processes *out, topo_arena *arena, topo_error *error);
    /* The part of that which needs no host. Only with `one_a_host`. */
    bool (*check)(const cli_engine_job *job, char *const *words, topo_arena *arena,
                  topo_error *error);
} cli_engine;

extern const cli_engine cli_vllm_engine, cli_megatron_engine;

/* `name` is one of those. */
const cli_engine *cli_engine_named(const char *name);

/* `out` points into `job`, which is as the daemon gave it. */
TOPO_MUST_USE bool cli_engine_job_init(cli_engine_job *out, const Topod__V1__Job *job,
                                       topo_arena *arena, topo_error *error);

static inline uint32_t cli_engine_size(const cli_engine_job *job, topo_kind kind) {
    return job->layout.kinds[kind].size;
}

/* The rank in its world that has this rank of the job. */
uint32_t cli_engine_rank(const cli_engine_job *job, uint32_t rank);

/* The parts that one of the hosts in `devices` has in the job's worlds, and their `count`: one, or
 * one for each independent replica. Addresses are the names of hosts, and no port is set. */
cli_engine_host *cli_engine_parts(const cli_engine_job *job, const topo_devices *devices,
                                  uint32_t host, size_t *count, topo_arena *arena);

/* Fails if the engine cannot give one of the hosts in `devices` the ranks that it has. */
TOPO_MUST_USE bool cli_engine_check_hosts(const cli_engine *engine, const cli_engine_job *job,
                                          const topo_devices *devices, topo_error *error);
