/* Page tokens. A token says where the next page starts and in which revision, so the daemon keeps
 * nothing between pages and any replica can go on. It is checked against mistakes, not forgery:
 * whoever reads a position from one checks its range. */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

/* What a token is bound to. */
typedef struct {
    const char *job;
    uint64_t revision;
    uint64_t request; /* a hash of the method and of the fields that choose the items */
} topo_page_key;

/* The first item of a page. All zeros is the first of all. */
typedef struct {
    uint64_t item;
    uint64_t part;
} topo_page_position;

/* The revision that a request for `job` needs: its token's, or `pinned` if the token is empty.
 * INVALID_ARGUMENT for a malformed token, another job's, or one of another revision than a
 * `pinned` that is not 0. */
TOPO_MUST_USE bool topo_page_revision(const char *job, uint64_t pinned, const char *token,
                                      uint64_t *revision, topo_error *error);

/* Reads a token, which may be empty. INVALID_ARGUMENT unless it was made for `key`. */
TOPO_MUST_USE bool topo_page_read(const topo_page_key *key, const char *token,
                                  topo_page_position *position, topo_error *error);

/* The token of the page that starts at `position`; NULL if out of memory. */
TOPO_MUST_USE char *topo_page_token(const topo_page_key *key, topo_page_position position,
                                    topo_arena *arena);

/* Refuses a token, as the functions above do, and returns false. */
bool topo_page_refuse(topo_error *error);
