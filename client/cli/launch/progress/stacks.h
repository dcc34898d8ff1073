/* The stacks of Python workers, which sitecustomize.py has them write to a file on a signal. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"

typedef struct {
    pid_t pid; /* 0 if it is not known */
    const char *path;
    topo_buf text; /* bounded, but otherwise as the worker wrote it */
} cli_stack;

/* Fills in the text of those that answer, and takes at most two seconds. Reading the stack of a
 * running thread can crash a process, and a suspended one is woken: this is for workers that are
 * about to be stopped. */
void cli_stacks_collect(cli_stack *const *stacks, size_t count);
