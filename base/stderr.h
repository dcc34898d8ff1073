/* Standard error, for a process that must go on when nobody reads it.
 *
 * A plain file is written at once. A pipe, socket or terminal can be full, so its lines wait in a
 * queue of 1 MiB for a thread that starts with the first of them. That thread takes no signals. The
 * descriptor's flags are left alone, since other processes share them.
 *
 * Any thread may call these, but no signal handler. A forked child starts with an empty queue.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Never waits for the reader. `line` ends in a newline, and is dropped whole if the queue has no
 * room. Up to PIPE_BUF bytes, it is not mixed with what other processes write. */
void topo_stderr_write(const char *line, size_t size);

/* Has `report` called, on the queue's thread, once the reader has caught up after `count` lines
 * were dropped. It may write a line. */
void topo_stderr_on_drops(void (*report)(uint64_t count));

/* How many lines have been dropped in all. */
uint64_t topo_stderr_dropped(void);

/* Waits up to 2 s for the queue to empty. exit() does this; call it before any other way out. */
void topo_stderr_flush(void);
