/* The audit log: a line for every change, and for every refusal of a change or of a caller. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Any string but `action` may be NULL. */
typedef struct {
    const char *action; /* "apply", or the path of a method whose caller was refused */
    const char *job;
    const char *caller, *peer;
    uint64_t revision; /* 0 for none */
    const char *comment;
    bool forced;
} srv_audit_event;

/* `refusal` is NULL for a change that was made. From any thread. */
void srv_audit(const srv_audit_event *event, const topo_error *refusal);
