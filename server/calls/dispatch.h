/* From rpc/'s hooks to a method's handler. This is the one place where access is enforced:
 *
 *   headers         who is calling, and could it have the method's role on any job at all?
 *   each message    has it the role on the job that the message names?
 *   each reload     both again, for every open call
 *
 * All of it runs on the call's loop.
 */
#pragma once

#include "server/calls/service.h"

extern const rpc_call_hooks srv_dispatch_hooks;

/* Checks a decoded request, and otherwise fails the call. */
TOPO_MUST_USE bool srv_dispatch_admit(srv_call *call, const ProtobufCMessage *request);

/* Makes `access` the loop's table, and ends the calls that it no longer admits. */
void srv_dispatch_set_access(srv_dispatcher *dispatcher, srv_access *access);

/* Ends the calls that a drain would otherwise wait on for ever. */
void srv_dispatch_end_endless(srv_dispatcher *dispatcher);
