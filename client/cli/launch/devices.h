/* The GPUs that workers can see, and how to show them only their own.
 *
 * ROCR_VISIBLE_DEVICES hides devices first. HIP_VISIBLE_DEVICES, or else CUDA_VISIBLE_DEVICES,
 * chooses among those that are left. With no list, Slurm or /dev say how many there are.
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"

typedef struct {
    uint32_t count;       /* 0 if there are none, or nothing says */
    const char *variable; /* the list that decides; NULL if none is set */
    char **entries;       /* its first `count` name the devices */
    bool overridden; /* the user has given a higher count, so ranks may share a GPU or use none */
} cli_devices;

cli_devices cli_find_devices(topo_arena *arena);

/* Appends the "NAME=VALUE" strings, each with its NUL, under which a process's device i is
 * `names[i]`; nothing if that is so already, or the names have no numbers. With `only`, the
 * process must see no further device either.
 *
 * "gpu7/2" is the third device that exec can see. Where the list is too short for that, it has been
 * narrowed already and must have the entry 2. */
TOPO_MUST_USE bool cli_append_visible_devices(topo_buf *out, const cli_devices *devices,
                                              char *const *names, size_t count, bool only,
                                              topo_error *error);
