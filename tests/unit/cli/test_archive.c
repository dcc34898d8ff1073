#include "client/cli/formats/archive.h"
#include "tests/unit/test.h"

static void add(cli_archive_writer *writer, char *job, uint64_t revision, bool last) {
    Topod__V1__BackupEntry entry = TOPOD__V1__BACKUP_ENTRY__INIT;
    entry.job = job;
    entry.revision = revision;
    entry.data = (ProtobufCBinaryData){3, (uint8_t *)"a\0b"};
    entry.last = last;
    cli_archive_add(writer, &entry);
}

static cli_archive_writer two_jobs(void) {
    cli_archive_writer writer;
    cli_archive_init(&writer);
    add(&writer, "chat", 7, false);
    add(&writer, "chat", 0, true);
    add(&writer, "gone", 0, true);
    cli_archive_end(&writer);
    return writer;
}

TEST(entries_come_back_as_they_were_written) {
    cli_archive_writer writer = two_jobs();
    cli_archive_reader reader;
    topo_arena arena = {0};
    assert_true(cli_archive_open(&reader, writer.pending.data, writer.pending.size, NULL));
    const Topod__V1__BackupEntry *entry = cli_archive_next(&reader, &arena);
    assert_string_equal(entry->job, "chat");
    assert_int_equal(entry->revision, 7);
    assert_memory_equal(entry->data.data, "a\0b", 3);
    assert_true(cli_archive_next(&reader, &arena)->last);
    assert_string_equal(cli_archive_next(&reader, &arena)->job, "gone");
    assert_null(cli_archive_next(&reader, &arena));
    topo_arena_fini(&arena);
    cli_archive_fini(&writer);
}

TEST(every_cut_and_every_flipped_bit_is_refused) {
    cli_archive_writer writer = two_jobs();
    cli_archive_reader reader;
    uint8_t *bytes = (uint8_t *)writer.pending.data;
    for (size_t at = 0; at < writer.pending.size; at++) {
        assert_false(cli_archive_open(&reader, bytes, at, NULL));
        for (int bit = 0; bit < 8; bit++) {
            bytes[at] ^= (uint8_t)(1 << bit);
            assert_false(cli_archive_open(&reader, bytes, writer.pending.size, NULL));
            bytes[at] ^= (uint8_t)(1 << bit);
        }
    }
    cli_archive_fini(&writer);
}

TEST(a_newer_version_is_named) {
    cli_archive_writer writer = two_jobs();
    cli_archive_reader reader;
    topo_error error;
    writer.pending.data[16] = 2;
    assert_false(cli_archive_open(&reader, writer.pending.data, writer.pending.size, &error));
    assert_contains(error.message, "version 2");
    cli_archive_fini(&writer);
}

TEST(a_job_without_its_last_entry_is_refused) {
    for (int followed = 0; followed < 2; followed++) {
        cli_archive_writer writer;
        cli_archive_reader reader;
        topo_error error;
        cli_archive_init(&writer);
        add(&writer, "chat", 1, false);
        if (followed)
            add(&writer, "other", 0, true);
        cli_archive_end(&writer);
        assert_false(cli_archive_open(&reader, writer.pending.data, writer.pending.size, &error));
        assert_contains(error.message, "chat is not whole");
        cli_archive_fini(&writer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_come_back_as_they_were_written),
        cmocka_unit_test(every_cut_and_every_flipped_bit_is_refused),
        cmocka_unit_test(a_newer_version_is_named),
        cmocka_unit_test(a_job_without_its_last_entry_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
