/* GetRank's reply, encoded without a walk of its descriptors. Every worker asks for it, and the
 * walk of its dozen small messages would be a tenth of the cost of the call. */
#pragma once

#include <protobuf-c/protobuf-c.h>

/* Writes the bytes that rpc_encode gives for a GetRankResponse that topology/ has filled in, and
 * returns their count. Returns 0, leaving the reply to rpc_encode, if it may not fit in `room` or
 * has a string or a group of over 127 bytes. */
size_t srv_pack_rank_reply(const ProtobufCMessage *message, uint8_t *out, size_t room);
