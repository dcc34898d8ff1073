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
#include "base/text.h"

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

static bool starts_with(const topo_buf *text, const char *mark) {
    return text->size >= strlen(mark) && memcmp(text->data, mark, strlen(mark)) == 0;
}

static bool convert_utf16(topo_buf *text, topo_error *error) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "cannot convert UTF-16; save it as UTF-8");
    topo_buf utf8 = {0};
    size_t unread = text->size, room = text->size * 2;
    char *from = text->data, *to = topo_buf_extend(&utf8, room);
    bool ok =
        to ? iconv(converter, &from, &unread, &to, &room) != (size_t)-1 ||
                 topo_fail(error, TOPO_INVALID_ARGUMENT,
                           "malformed UTF-16 at byte %zu; save it as UTF-8", text->size - unread)
           : topo_fail_memory(error);
    iconv_close(converter);
    if (ok) {
        topo_buf_truncate(&utf8, utf8.size - room);
        topo_buf_fini(text);
        *text = utf8;
    } else {
        topo_buf_fini(&utf8);
    }
    return ok;
}

bool topo_clean_text(topo_buf *text, topo_error *error) {
    if ((starts_with(text, "\xFF\xFE") || starts_with(text, "\xFE\xFF")) &&
        !convert_utf16(text, error))
        return false;
    size_t kept = 0, line = 1;
    for (size_t at = starts_with(text, "\xEF\xBB\xBF") ? 3 : 0; at < text->size;) {
        char first = text->data[at];
        size_t length = topo_utf8_char(text->data + at, text->size - at);
        if (!length || !first)
            return topo_fail(error, TOPO_INVALID_ARGUMENT,
                             "line %zu: byte 0x%02x is not UTF-8 text; save the file as UTF-8",
                             line, (unsigned char)first);
        if (first == '\r' || first == '\n') {
            at += first == '\r' && text->data[at + 1] == '\n' ? 2 : 1;
            text->data[kept++] = '\n';
            line++;
        } else {
            while (length--)
                text->data[kept++] = text->data[at++];
        }
    }
    topo_buf_truncate(text, kept);
    return true;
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
