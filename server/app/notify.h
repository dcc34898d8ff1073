/* Telling systemd how the daemon is doing, by the protocol of sd_notify(3).
 *
 * Each call is one datagram to $NOTIFY_SOCKET. It never blocks, and does nothing where that
 * variable is unset. A failure is logged, and otherwise ignored.
 */
#pragma once

/* The daemon is serving: after its start, and after each reload. */
void srv_notify_ready(void);
void srv_notify_reloading(void);
void srv_notify_stopping(void);

/* Feeds the unit's watchdog, if it has one. Call it at each beat on which no loop is stuck. */
void srv_notify_alive(void);
