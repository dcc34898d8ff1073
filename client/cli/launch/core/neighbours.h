/* What a launcher learns from a few others of its attempt.
 *
 * One that has lost the daemon cannot tell why. If the daemon is down, its workers must carry on.
 * If it alone is cut off, a spare will take its ranks, and they must stop. So it asks:
 *
 *   - If a neighbour knows that the attempt is over, it stops, and passes that on.
 *   - If a host of the attempt that used to answer no longer does, or nobody who used to answer
 *     does, the network is split. It stops once the daemon would have given it up.
 *   - Otherwise it carries on, however long the daemon is away. So it does if nobody ever answered.
 *
 * No I/O and no clock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "topod/v1/membership_service.pb-c.h"

#define CLI_NEVER UINT64_MAX

/* A neighbour is asked once in the first time, and is lost after the second. */
#define CLI_ASK_MS 1000
#define CLI_SILENCE_MS 10000

/* A gap of this length shows that the launcher was not running. */
#define CLI_STALL_MS 3000

#define CLI_MAX_NEIGHBOURS 12

/* A question about an attempt, or the answer. */
typedef struct {
    uint64_t from; /* cli_host_id of the sender */
    uint32_t world;
    int64_t attempt_start_unix_ms;
    uint64_t asked_ms; /* on the asker's clock */
    bool over;         /* the sender knows that the attempt is */
    bool finished;     /* the sender may leave, and that would mean nothing */
} cli_note;

typedef struct {
    uint64_t id;
    Topod__V1__Peer *peer; /* a copy, from malloc */
    uint64_t heard_ms;     /* when the last question that it answered was asked; 0 if none */
    bool finished;
} cli_neighbour;

typedef void cli_ask_fn(void *user, const Topod__V1__Peer *peer, const cli_note *question);

/* Those of one attempt. All zeros is none. */
typedef struct {
    cli_neighbour all[CLI_MAX_NEIGHBOURS];
    size_t count;
    cli_note question;     /* the last */
    uint64_t listening_ms; /* since when this launcher has run without a break */
    bool any_heard, said_hidden;
} cli_neighbours;

/* For each world, the start of the latest attempt that is known to be over. All zeros is empty. */
typedef struct {
    topo_buf starts;
} cli_endings;

uint64_t cli_host_id(const char *name);

void cli_neighbours_fini(cli_neighbours *neighbours);

/* Takes the daemon's latest list. A host of the attempt that is not in it is kept, as it may be
 * lost, unless the daemon says that `none_is_lost`. */
void cli_neighbours_update(cli_neighbours *neighbours, Topod__V1__Peer *const *peers, size_t count,
                           bool none_is_lost);

/* Asks them all, if it is time or the question has changed. Returns when it next is time. */
uint64_t cli_neighbours_ask(cli_neighbours *neighbours, const cli_note *question, cli_ask_fn *ask,
                            void *user);

/* The sender of a note about their attempt, or NULL. */
cli_neighbour *cli_neighbours_find(const cli_neighbours *neighbours, const cli_note *note);

/* The name of one whose silence shows that the network is split, or NULL. */
const char *cli_neighbours_lost(const cli_neighbours *neighbours, uint64_t now_ms);

/* Whether it has no host of the attempt, or one that has had its time and never answered. */
bool cli_neighbours_lack_one(const cli_neighbours *neighbours, uint64_t now_ms);

/* True once, when they have had their time and none has answered. */
bool cli_neighbours_are_hidden(cli_neighbours *neighbours, uint64_t now_ms);

void cli_endings_fini(cli_endings *endings);
bool cli_endings_have(const cli_endings *endings, uint32_t world, int64_t attempt_start_unix_ms);

/* This attempt and those before it are over. */
void cli_endings_add(cli_endings *endings, uint32_t world, int64_t attempt_start_unix_ms);

/* This attempt is not, whatever was known of a history that the store has lost. */
void cli_endings_start(cli_endings *endings, uint32_t world, int64_t attempt_start_unix_ms);
