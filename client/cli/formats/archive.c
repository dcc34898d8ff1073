#include "client/cli/formats/archive.h"

#include <endian.h>
#include <openssl/sha.h>
#include <string.h>

#include "client/cli/support/alloc.h"
#include "rpc/decode.h"
#include "topology/job.h"

#define VERSION 1

static const char magic[16] = "topod backup\n";

enum {
    NUMBER_SIZE = sizeof(uint32_t),
    HEAD_SIZE = sizeof magic + NUMBER_SIZE,
    TAIL_SIZE = NUMBER_SIZE + SHA256_DIGEST_LENGTH,
};

/* ---- Writing. With SHA-256, OpenSSL fails only for want of memory. ---- */

static void digest(cli_archive_writer *writer, const void *bytes, size_t size) {
    cli_need(EVP_DigestUpdate(writer->digest, bytes, size) ? writer : NULL);
}

static void put(cli_archive_writer *writer, const void *bytes, size_t size) {
    memcpy(cli_need(topo_buf_extend(&writer->pending, size)), bytes, size);
    digest(writer, bytes, size);
}

static void put_number(cli_archive_writer *writer, uint32_t number) {
    number = htole32(number);
    put(writer, &number, sizeof number);
}

void cli_archive_init(cli_archive_writer *writer) {
    *writer = (cli_archive_writer){.digest = cli_need(EVP_MD_CTX_new())};
    cli_need(EVP_DigestInit(writer->digest, EVP_sha256()) ? writer : NULL);
    put(writer, magic, sizeof magic);
    put_number(writer, VERSION);
}

void cli_archive_add(cli_archive_writer *writer, const Topod__V1__BackupEntry *entry) {
    size_t size = protobuf_c_message_get_packed_size(&entry->base);
    put_number(writer, (uint32_t)size);
    uint8_t *bytes = cli_need(topo_buf_extend(&writer->pending, size));
    digest(writer, bytes, protobuf_c_message_pack(&entry->base, bytes));
}

void cli_archive_end(cli_archive_writer *writer) {
    put_number(writer, 0);
    uint8_t *sum = cli_need(topo_buf_extend(&writer->pending, SHA256_DIGEST_LENGTH));
    cli_need(EVP_DigestFinal(writer->digest, sum, NULL) ? writer : NULL);
}

void cli_archive_fini(cli_archive_writer *writer) {
    topo_buf_fini(&writer->pending);
    EVP_MD_CTX_free(writer->digest);
}

/* ---- Reading ---- */

static uint32_t number_at(const uint8_t *bytes) {
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return le32toh(number);
}

static Topod__V1__BackupEntry *read_entry(cli_archive_reader *reader, topo_arena *arena,
                                          topo_error *error) {
    size_t left = (size_t)(reader->end - reader->at);
    uint32_t size = left < NUMBER_SIZE ? 0 : number_at(reader->at);
    if (!size || size > left - NUMBER_SIZE) {
        topo_error_set(error, TOPO_DATA_LOSS, "an entry has an impossible length");
        return NULL;
    }
    reader->at += NUMBER_SIZE + size;
    return rpc_decode(&topod__v1__backup_entry__descriptor, NULL, reader->at - size, size, arena,
                      error);
}

static bool check_entries(cli_archive_reader reader, topo_error *error) {
    char open_job[TOPO_MAX_JOB_NAME + 1] = "";
    bool ok = true;
    while (ok && reader.at < reader.end) {
        topo_arena arena = {0};
        const Topod__V1__BackupEntry *entry = read_entry(&reader, &arena, error);
        /* "*" stands for the deleted jobs whose names the daemon has forgotten. */
        ok = entry && (strcmp(entry->job, "*") == 0 || topo_job_name_check(entry->job, error));
        if (ok && *open_job && strcmp(open_job, entry->job) != 0)
            reader.at = reader.end;
        else if (ok)
            snprintf(open_job, sizeof open_job, "%s", entry->last ? "" : entry->job);
        topo_arena_fini(&arena);
    }
    return ok &&
           (!*open_job || topo_fail(error, TOPO_DATA_LOSS, "the job %s is not whole", open_job));
}

bool cli_archive_open(cli_archive_reader *reader, const void *bytes, size_t size,
                      topo_error *error) {
    const uint8_t *start = bytes;
    if (!size || memcmp(start, magic, TOPO_MIN(size, sizeof magic)) != 0)
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "this is not a topod backup");
    if (size >= HEAD_SIZE && number_at(start + sizeof magic) != VERSION)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "this backup is of version %u, and this topoctl reads version %d; it is "
                         "damaged, or needs a newer topoctl",
                         number_at(start + sizeof magic), VERSION);

    uint8_t sum[SHA256_DIGEST_LENGTH];
    if (size < HEAD_SIZE + TAIL_SIZE || number_at(start + size - TAIL_SIZE) != 0)
        return topo_fail(error, TOPO_DATA_LOSS,
                         "the backup is cut short or damaged: it has no end");
    if (memcmp(cli_need(SHA256(start, size - sizeof sum, sum)), start + size - sizeof sum,
               sizeof sum) != 0)
        return topo_fail(error, TOPO_DATA_LOSS,
                         "the backup is cut short or damaged: its checksum does not match");

    *reader = (cli_archive_reader){start + HEAD_SIZE, start + size - TAIL_SIZE};
    if (check_entries(*reader, error))
        return true;
    topo_error_prefix(error, "the backup is damaged");
    return false;
}

Topod__V1__BackupEntry *cli_archive_next(cli_archive_reader *reader, topo_arena *arena) {
    /* Each entry has been decoded once, so only memory can fail. */
    return reader->at < reader->end ? cli_need(read_entry(reader, arena, NULL)) : NULL;
}
