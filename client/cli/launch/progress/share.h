/* How much of its time a worker spends waiting, from a few samples a second. All zeros is none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

/* It needs so many samples, and forgets those before the last so many. */
#define CLI_SHARE_FEWEST 16
#define CLI_SHARE_WINDOW 1200

typedef struct {
    double percent;
    uint32_t count;
} cli_share;

static inline void cli_share_add(cli_share *share, bool waiting) {
    share->count = TOPO_MIN(share->count + 1, CLI_SHARE_WINDOW);
    share->percent += ((waiting ? 100 : 0) - share->percent) / share->count;
}

/* Whether chance is unlikely to explain it: 100 / sqrt(count) is two standard errors, or more. */
static inline bool cli_share_differs(const cli_share *share, uint32_t percent) {
    double beyond = TOPO_MAX(share->percent - percent, percent - share->percent) - 2;
    return share->count >= CLI_SHARE_FEWEST && beyond > 0 &&
           beyond * beyond * share->count >= 100 * 100;
}
