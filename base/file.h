/* Reading the files that people save, and writing files that are never seen half written.
 * These calls block. Their errors name the path. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

/* Reads all of `path`, or of standard input for "-", into the empty `out`. A file of more than
 * `limit` bytes is refused. On failure `out` is left empty. */
TOPO_MUST_USE bool topo_read_file(const char *path, size_t limit, topo_buf *out, topo_error *error);

/* topo_read_file, then topo_clean_text. */
TOPO_MUST_USE bool topo_read_text(const char *path, size_t limit, topo_buf *out, topo_error *error);

/* Turns a text file's bytes into UTF-8 with "\n" line ends: drops a byte-order mark, converts the
 * UTF-16 that one announces, and converts "\r\n" and "\r". A NUL or a malformed byte is refused,
 * with its line. */
TOPO_MUST_USE bool topo_clean_text(topo_buf *text, topo_error *error);

/* Mixes into `stamp` what changes when the file at `path` is written or replaced. What cannot be
 * read again adds nothing: a NULL path, a missing file or a pipe. */
uint64_t topo_file_stamp(uint64_t stamp, const char *path);

/* A file that takes the place of `path` only once it is complete and on stable storage. */
typedef struct {
    int fd; /* write here */
    char *path;
    char *temporary; /* NULL while the file has no name, and so cannot be left behind */
} topo_new_file;

/* On success, end with exactly one of commit and abandon. `mode` is as for open(2). */
TOPO_MUST_USE bool topo_new_file_open(topo_new_file *file, const char *path, unsigned mode,
                                      topo_error *error);
TOPO_MUST_USE bool topo_new_file_write(topo_new_file *file, const void *bytes, size_t size,
                                       topo_error *error);
/* On failure the file is abandoned. */
TOPO_MUST_USE bool topo_new_file_commit(topo_new_file *file, topo_error *error);
void topo_new_file_abandon(topo_new_file *file);
