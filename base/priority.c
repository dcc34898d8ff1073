#include "base/priority.h"

#include <sched.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NICER_BY 10

/* A thread that wakes preempts one whose slice is longer. The default is 3 ms at most. */
#define LONG_SLICE_NS 20000000

/* The first version of the kernel's struct sched_attr, which glibc declares only from 2.41 on. */
typedef struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_ns, deadline_ns, period_ns;
} scheduling;

void topo_priority_give_way(void) {
    scheduling mine = {0};
    /* Another policy is an operator's choice. */
    if (syscall(SYS_sched_getattr, 0, &mine, sizeof mine, 0) != 0 || mine.policy != SCHED_OTHER)
        return;
    mine.slice_ns = LONG_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &mine, 0);
}

/* On Linux, this is the thread's priority and not the process's. */
void topo_priority_background(void) {
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICER_BY);
    topo_priority_give_way();
}
