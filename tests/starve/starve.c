/* Fails one allocation of the program that it is linked into.
 *
 * $STARVE_FILE holds a 64-bit count, which a test shares by mapping it too. Each allocation lowers
 * a count that is above 0, and the one that brings it to 0 fails.
 *
 * It replaces the C library's allocator, so SQLite's and nghttp2's allocations fail too. A
 * sanitizer needs that place for itself, and then only topod's own calls are wrapped.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef WRAPPED
#define OURS(name) __wrap_##name
#define THEIRS(name) __real_##name
#else
#define OURS(name) name
#define THEIRS(name) __libc_##name
#endif

static _Atomic int64_t *countdown;

__attribute__((constructor)) static void map_countdown(void) {
    const char *path = getenv("STARVE_FILE");
    int fd = path ? open(path, O_RDWR) : -1;
    void *mapped = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(fd);
    countdown = mapped;
}

static bool starves(void) {
    if (!countdown || atomic_load(countdown) <= 0 || atomic_fetch_sub(countdown, 1) != 1)
        return false;
    errno = ENOMEM;
    return true;
}

// NOLINTBEGIN(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
#define STARVE(type, name, parameters, arguments)                                                  \
    type THEIRS(name) parameters;                                                                  \
    __attribute__((visibility("default"))) type OURS(name) parameters;                             \
    type OURS(name) parameters {                                                                   \
        return starves() ? NULL : THEIRS(name) arguments;                                          \
    }

STARVE(void *, malloc, (size_t size), (size))
STARVE(void *, calloc, (size_t count, size_t size), (count, size))
STARVE(void *, realloc, (void *block, size_t size), (block, size))
#ifdef WRAPPED
STARVE(char *, strdup, (const char *text), (text))
#endif
// NOLINTEND(bugprone-macro-parentheses, readability-inconsistent-declaration-parameter-name)
