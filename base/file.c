#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"

static bool fail_errno(topo_error *error, const char *verb, const char *path) {
    topo_code code = errno == ENOENT ? TOPO_NOT_FOUND : TOPO_FAILED_PRECONDITION;
    return topo_fail(error, code, "cannot %s %s: %s", verb, path, strerror(errno));
}

static const char *display_name(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static bool read_all(int fd, const char *name, size_t limit, topo_buf *out, topo_error *error) {
    for (;;) {
        char block[16384];
        ssize_t size = read(fd, block, sizeof block);
        if (size < 0 && errno == EINTR)
            continue;
        if (size < 0)
            return fail_errno(error, "read", name);
        topo_buf_append(out, block, (size_t)size);
        if (out->failed)
            return topo_fail_memory(error);
        if (out->size > limit)
            return topo_fail(error, TOPO_INVALID_ARGUMENT,
                             "%s is larger than the limit of %zu bytes; is it the right file?",
                             name, limit);
        if (size == 0)
            return true;
    }
}

bool topo_read_file(const char *path, size_t limit, topo_buf *out, topo_error *error) {
    bool standard = strcmp(path, "-") == 0;
    int fd = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "read", path);
    bool ok = read_all(fd, display_name(path), limit, out, error);
    if (!standard)
        close(fd);
    if (!ok)
        topo_buf_fini(out);
    return ok;
}

static bool starts_with(const char *text, const char *mark) {
    return strncmp(text, mark, strlen(mark)) == 0;
}

/* Returns the number of the last line. */
static size_t unify_line_ends(const char *from, topo_buf *to) {
    for (size_t line = 1;; line++) {
        size_t length = strcspn(from, "\r\n");
        topo_buf_append(to, from, length);
        from += length;
        if (!*from)
            return line;
        topo_buf_putc(to, '\n');
        from += starts_with(from, "\r\n") ? 2 : 1;
    }
}

bool topo_clean_text(topo_buf *text, topo_error *error) {
    /* iconv reads a byte-order mark, but has no encoding that covers both of these. */
    const char *bytes = topo_buf_text(text);
    const char *encoding =
        starts_with(bytes, "\xFF\xFE") || starts_with(bytes, "\xFE\xFF") ? "UTF-16" : "UTF-8";
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot read %s: %s", encoding,
                         strerror(errno));
    size_t unread = text->size, room = 2 * text->size;
    char *utf8 = calloc(room + 1, 1), *from = text->data, *to = utf8;
    if (utf8)
        iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
    if (!utf8)
        return topo_fail_memory(error);

    bool has_nul = strlen(utf8) < 2 * text->size - room;
    unsigned char stray = unread && !has_nul ? (unsigned char)*from : 0;
    topo_buf_truncate(text, 0);
    size_t line = unify_line_ends(starts_with(utf8, "\xEF\xBB\xBF") ? utf8 + 3 : utf8, text);
    explicit_bzero(utf8, (size_t)(to - utf8)); /* it may hold secrets */
    free(utf8);
    if (unread || has_nul)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "line %zu: byte 0x%02x is not %s text; save the file as UTF-8", line,
                         stray, encoding);
    return !text->failed || topo_fail_memory(error);
}

bool topo_read_text(const char *path, size_t limit, topo_buf *out, topo_error *error) {
    if (!topo_read_file(path, limit, out, error))
        return false;
    if (topo_clean_text(out, error))
        return true;
    topo_error_prefix(error, "%s", display_name(path));
    topo_buf_fini(out);
    return false;
}

uint64_t topo_file_stamp(uint64_t stamp, const char *path) {
    struct stat file;
    if (!path || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return stamp;
    const uint64_t marks[] = {file.st_dev, file.st_ino, (uint64_t)file.st_size,
                              (uint64_t)file.st_ctim.tv_sec, (uint64_t)file.st_ctim.tv_nsec};
    return topo_hash(stamp, marks, sizeof marks);
}

static int open_folder_of(const char *path, int flags, unsigned mode) {
    char *copy = strdup(path);
    int fd = copy ? open(dirname(copy), flags | O_CLOEXEC, mode) : -1;
    free(copy);
    return fd;
}

static bool choose_temporary_name(topo_new_file *file) {
    if (asprintf(&file->temporary, "%s.%" PRIx64 ".partial", file->path, topo_monotonic_ns()) < 0)
        file->temporary = NULL;
    return file->temporary;
}

bool topo_new_file_open(topo_new_file *file, const char *path, unsigned mode, topo_error *error) {
    /* Renaming would replace a device or a pipe with a plain file. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "cannot write %s: it is not a plain file",
                         path);
    *file = (topo_new_file){.fd = -1, .path = strdup(path)};
    if (!file->path)
        return topo_fail_memory(error);
    /* A nameless file needs the file system's support, and /proc to name it by. */
    if (access("/proc/self/fd", F_OK) == 0)
        file->fd = open_folder_of(path, O_TMPFILE | O_RDWR, mode);
    if (file->fd < 0 && choose_temporary_name(file))
        file->fd = open(file->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file->fd >= 0)
        return true;
    fail_errno(error, "write", path);
    free(file->temporary);
    free(file->path);
    return false;
}

bool topo_new_file_write(topo_new_file *file, const void *bytes, size_t size, topo_error *error) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file->fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return fail_errno(error, "write", file->path);
        done += written < 0 ? 0 : (size_t)written;
    }
    return true;
}

static bool give_a_name(topo_new_file *file) {
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", file->fd);
    return choose_temporary_name(file) &&
           linkat(AT_FDCWD, self, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) == 0;
}

bool topo_new_file_commit(topo_new_file *file, topo_error *error) {
    bool ok = fsync(file->fd) == 0 && (file->temporary || give_a_name(file)) &&
              rename(file->temporary, file->path) == 0;
    if (ok) {
        /* Not every file system can sync a folder, and the file is whole either way. */
        int folder = open_folder_of(file->path, O_RDONLY | O_DIRECTORY, 0);
        if (folder >= 0) {
            fsync(folder);
            close(folder);
        }
    } else {
        fail_errno(error, "write", file->path);
    }
    topo_new_file_abandon(file);
    return ok;
}

void topo_new_file_abandon(topo_new_file *file) {
    if (file->temporary)
        unlink(file->temporary);
    close(file->fd);
    free(file->temporary);
    free(file->path);
    *file = (topo_new_file){.fd = -1};
}
