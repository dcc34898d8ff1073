/* The backup file. Its format is frozen; numbers are 32-bit and little-endian.
 *
 *   "topod backup\n" 0 0 0     16 bytes
 *   version                    1
 *   length, BackupEntry        any number of times; a length is never 0
 *   0
 *   SHA-256                    of all the bytes before it
 */
#pragma once

#include <openssl/evp.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/error.h"
#include "topod/v1/admin_service.pb-c.h"

/* Makes the file piece by piece. The caller writes `pending` out and empties it, when it likes. */
typedef struct {
    topo_buf pending;
    EVP_MD_CTX *digest;
} cli_archive_writer;

void cli_archive_init(cli_archive_writer *writer);
void cli_archive_add(cli_archive_writer *writer, const Topod__V1__BackupEntry *entry);
void cli_archive_end(cli_archive_writer *writer);
void cli_archive_fini(cli_archive_writer *writer);

/* The entries that are still to be read. */
typedef struct {
    const uint8_t *at, *end;
} cli_archive_reader;

/* Checks all of a file: its version, its checksum, and that it holds only whole jobs. The reader
 * points into `bytes`. */
TOPO_MUST_USE bool cli_archive_open(cli_archive_reader *reader, const void *bytes, size_t size,
                                    topo_error *error);

/* The next entry, in `arena`; NULL after the last. */
Topod__V1__BackupEntry *cli_archive_next(cli_archive_reader *reader, topo_arena *arena);
