/* How the calling thread, and those that it starts later, compete for a core. Both are hints, and
 * neither can starve a thread: it keeps a share of a core however busy the others are. */
#pragma once

/* Lets any ordinary thread that wakes have the core at once, instead of after this one's time
 * slice. Its share of the time stays the same. Linux before 6.12 ignores it. */
void topo_priority_give_way(void);

/* The same, and with a tenth of an ordinary thread's share. */
void topo_priority_background(void);
