/* A world's history: its latest attempts, and totals of how they ended.
 *
 * These change a record that is being drafted, and leave what it shares with the stored one alone.
 * They may leave `arena` failed.
 */
#pragma once

#include "server/membership/core/state.h"

/* Adds the attempt that has just ended, as the record's run describes it. */
void srv_history_add(srv_run_record *record, int64_t end_unix_ms, topo_arena *arena);

/* Takes that back. */
void srv_history_retract(srv_run_record *record, topo_arena *arena);

/* Counts the time since then as lost, since the run has only now started again. */
void srv_history_resume(srv_run_record *record, int64_t unix_ms, topo_arena *arena);

/* The last attempt of a run that has ended, or NULL. */
const srv_attempt *srv_history_find(const srv_run_record *record, const char *run_id);
