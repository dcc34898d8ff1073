/* Results for scripts: -o json and -o yaml, on stdout.
 *
 *   if (cli_emit(cli, &reply->base))
 *       return true;
 *   ...print a table...
 */
#pragma once

#include "client/cli/codec/writer.h"
#include "client/cli/framework/context.h"

/* Prints `message` and returns true if -o asks for JSON or YAML. */
bool cli_emit(const cli_context *cli, const ProtobufCMessage *message);

/* The same for one message of a stream: a line of JSON, or a YAML document. Flushes. */
bool cli_emit_event(const cli_context *cli, const ProtobufCMessage *message);

/* For a result that is no single message: starts `writer` inside the outermost object and returns
 * true if -o asks for JSON or YAML. End with cli_writer_finish(). */
bool cli_emit_start(const cli_context *cli, topo_writer *writer);
