/* "Did you mean": the nearest of some known names to one that is not known.
 *
 *   cli_nearest nearest = {.typed = word};
 *   for (...each known name...)
 *       cli_nearest_offer(&nearest, name);
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *typed;
    const char *name; /* the nearest so far, or NULL */
    size_t distance;
} cli_nearest;

/* Keeps the pointer if `name` is the nearest so far. */
void cli_nearest_offer(cli_nearest *nearest, const char *name);

/* Whether the nearest name is near enough to be what was meant. */
bool cli_nearest_is_likely(const cli_nearest *nearest);
