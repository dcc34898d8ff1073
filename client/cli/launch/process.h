/* What a keeper does to its own process, and to those that it forks. */
#pragma once

#include "client/cli/launch/keeper.h"

/* Leaves exec's session, and takes a name and a command line that are not exec's. That must have
 * a "--", and the words before it are lost. */
void cli_become_keeper(void);

/* Forks and runs it, in a process group of its own. It dies with the caller. Returns as fork()
 * does; a program that cannot be run exits with 126 or 127, as in a shell. */
pid_t cli_spawn(const cli_process *process);

/* Closes, but for `kept`, the descriptors that running another program would have closed. */
void cli_close_private_descriptors(int kept);
