/* A worker's start-up: its rank, its tensor-parallel group and its shards.
 *
 *   cc worker.c $(pkg-config --cflags --libs topod) -o worker
 *   ./worker JOB RANK          or          topoctl exec JOB -- ./worker
 */
#include <stdio.h>
#include <stdlib.h>

#include <topod.h>

static int fail(const topod_error *error) {
    fprintf(stderr, "worker: %s\n", error->message);
    return 1;
}

int main(int argc, char **argv) {
    topod_error error;
    topod_query query = {.struct_size = sizeof query, .wait = true};
    if (argc == 3) {
        query.job = argv[1];
        query.rank = (uint32_t)strtoul(argv[2], NULL, 10);
    } else if (!topod_query_from_environment(&query, &error)) {
        return fail(&error);
    }

    topod_client *client = topod_connect(NULL, &error); /* TOPOD_SERVER */
    const topod_rank *me = topod_get_rank(client, &query, &error);
    query.revision = me ? me->revision : 0; /* so that all the answers agree */
    const topod_groups *tp = me ? topod_get_group(client, &query, "tp", &error) : NULL;
    const topod_shards *mine = tp ? topod_get_shards(client, &query, &error) : NULL;

    /* ncclCommSplit(world, tp->group->id, tp->group->index, ...) gives the group's communicator. */
    if (mine)
        printf("rank %u of %u: member %u of tp group %u, with %zu layers and %zu shards\n",
               me->rank, me->rank_count, tp->group->index, tp->group->id, me->layer_count,
               mine->shard_count);

    int status = mine ? 0 : fail(&error);
    topod_free(mine);
    topod_free(tp);
    topod_free(me);
    topod_disconnect(client);
    return status;
}
