/* A token is five 64-bit numbers in hex: revision, item, part, the request's hash, and a check of
 * those four and the job's name. */
#include "topology/page.h"

#include <string.h>

#include "base/map.h"

enum {
    REVISION,
    ITEM,
    PART,
    REQUEST,
    CHECK,
    WORDS
};

#define WORD_DIGITS 16
#define HEX_DIGITS "0123456789abcdef"

static uint64_t check_of(const char *job, const char *token) {
    return topo_hash(topo_hash(0, job, strlen(job)), token, (size_t)CHECK * WORD_DIGITS);
}

static bool decode(const char *job, const char *token, uint64_t words[WORDS]) {
    size_t length = strspn(token, HEX_DIGITS);
    if (length != (size_t)WORDS * WORD_DIGITS || token[length])
        return false;
    memset(words, 0, WORDS * sizeof *words);
    for (size_t i = 0; i < length; i++) {
        uint64_t *word = &words[i / WORD_DIGITS];
        *word = *word << 4 | (uint64_t)(token[i] <= '9' ? token[i] - '0' : token[i] - 'a' + 10);
    }
    return words[CHECK] == check_of(job, token);
}

static void write_word(char *token, size_t at, uint64_t word) {
    for (size_t i = WORD_DIGITS; i-- > 0; word >>= 4)
        token[at * WORD_DIGITS + i] = HEX_DIGITS[word & 15];
}

bool topo_page_refuse(topo_error *error) {
    return topo_fail(error, TOPO_INVALID_ARGUMENT,
                     "page_token is not from this request; pass next_page_token back with the "
                     "other fields unchanged, or start again without one");
}

bool topo_page_revision(const char *job, uint64_t pinned, const char *token, uint64_t *revision,
                        topo_error *error) {
    uint64_t words[WORDS] = {[REVISION] = pinned};
    if (*token && (!decode(job, token, words) || (pinned && pinned != words[REVISION])))
        return topo_page_refuse(error);
    *revision = words[REVISION];
    return true;
}

bool topo_page_read(const topo_page_key *key, const char *token, topo_page_position *position,
                    topo_error *error) {
    uint64_t words[WORDS] = {0};
    if (*token && (!decode(key->job, token, words) || words[REVISION] != key->revision ||
                   words[REQUEST] != key->request))
        return topo_page_refuse(error);
    *position = (topo_page_position){words[ITEM], words[PART]};
    return true;
}

char *topo_page_token(const topo_page_key *key, topo_page_position position, topo_arena *arena) {
    char *token = topo_arena_calloc(arena, WORDS * WORD_DIGITS + 1, 1);
    if (!token)
        return NULL;
    write_word(token, REVISION, key->revision);
    write_word(token, ITEM, position.item);
    write_word(token, PART, position.part);
    write_word(token, REQUEST, key->request);
    write_word(token, CHECK, check_of(key->job, token));
    return token;
}
