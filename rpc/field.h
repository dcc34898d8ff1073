/* Reaching the fields of any proto3 message through its protobuf-c descriptor.
 *
 * topod's schemas hold integers, booleans, enums, strings, bytes and messages, and no floats.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buf.h"

bool rpc_field_is_signed(const ProtobufCFieldDescriptor *field);

/* Whether the field has a value to show: all do but an absent sub-message and the members of a
 * oneof that are not chosen. */
bool rpc_field_is_present(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);

/* Whether it is absent, or holds what an absent field reads as. */
bool rpc_field_is_zero(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);

/* The field's values: one, unless it is repeated. */
size_t rpc_field_count(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);
const void *rpc_field_value(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                            size_t index);

/* An integer, boolean or enum value. A signed one is sign-extended. */
uint64_t rpc_field_integer(const ProtobufCFieldDescriptor *field, const void *value);

/* "EVEN" for SPLIT_RULE_EVEN: the name less the prefix that the enum's zero value gives. */
const char *rpc_enum_short_name(const ProtobufCEnumDescriptor *type, const char *name);

/* Appends the short name of an enum's value in lower case, or its number if it has no name. */
void rpc_append_enum(topo_buf *out, const ProtobufCEnumDescriptor *type, int number);
