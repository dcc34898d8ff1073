/* The guarded decode: the only way in which bytes from outside become a protobuf-c message.
 *
 * protobuf-c trusts its input: it merges a repeated sub-message in quadratic time and loses fields
 * as it does so, recurses without limit, cuts a string at a NUL and takes any bytes for UTF-8. So
 * the bytes are first walked along the descriptor, and only what passes is unpacked, into an arena
 * that may grow by a fixed multiple of the input.
 *
 * Enum values are not checked, and a sub-message that was not sent is NULL.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/error.h"
#include "rpc/encode.h"

#define RPC_DECODE_MAX_DEPTH 32

/* Returns a message of `type` that lies wholly in `arena`, or NULL. Any thread may call it.
 *
 * Unknown fields are ignored, except in a message of the type `strict` and all that it holds, where
 * they are refused. `strict` may be `type`, or NULL.
 *
 * Bad bytes are INVALID_ARGUMENT, with the field's path ("spec.model.tensors[3].name: ..."). A full
 * arena, or a message that would take far more memory than its bytes, is RESOURCE_EXHAUSTED. */
TOPO_MUST_USE void *rpc_decode(const ProtobufCMessageDescriptor *type,
                               const ProtobufCMessageDescriptor *strict, const void *bytes,
                               size_t size, topo_arena *arena, topo_error *error);
