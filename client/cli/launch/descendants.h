/* The processes below this one, found in /proc.
 *
 * A process can leave its group and its session, but not its ancestry: below a subreaper, orphans
 * are adopted rather than lost.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Makes this process a subreaper. Fails if /proc is missing, or shows other process ids.
 * It starts with no child spared. */
TOPO_MUST_USE bool cli_adopt_orphans(topo_error *error);

/* Has the functions below pass over this child and all below it, or stop doing so. */
void cli_spare_child(pid_t id, bool spared);

/* Returns how many were signalled. */
size_t cli_signal_descendants(int signal_number);

/* Kills and reaps them all, those that are forked meanwhile too. */
void cli_kill_descendants(void);
