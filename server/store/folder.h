/* The data folder: making it, and being the only daemon in it. These calls block. */
#pragma once

#include "base/error.h"

/* Creates `path` and its parents if they are absent, and locks it. Returns a descriptor whose
 * closing, or the process's end, drops the lock; -1 if it is in use or cannot be written. */
TOPO_MUST_USE int store_folder_lock(const char *path, topo_error *error);
