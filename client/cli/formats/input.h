/* A large file of which only parts are read: weights, or an ONNX model. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/error.h"

/* Opens a regular file, without waiting on a pipe, and returns its descriptor or -1. */
TOPO_MUST_USE int cli_input_open(const char *path, struct stat *status, topo_error *error);

/* Reads exactly `size` bytes. `path` is for the error. */
TOPO_MUST_USE bool cli_input_read(int fd, const char *path, void *out, size_t size, uint64_t offset,
                                  topo_error *error);
