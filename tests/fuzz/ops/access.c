/* An access file, and then each of its own words as a token, a certificate's name and a job. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "server/access/access.h"
#include "tests/fuzz/fuzz.h"

#define MOST_WORDS 64

static void require(bool holds) {
    if (!holds)
        abort();
}

/* Whoever is admitted has a role on some job, and keeps its rights when the file is read again. */
static void try_credentials(srv_access *access, srv_access *again, const srv_credentials *shown,
                            const char *job) {
    srv_caller caller;
    topo_error error;
    bool admitted = srv_access_authenticate(access, shown, &caller, &error);
    require(admitted == srv_caller_may(&caller, SRV_ROLE_READER, NULL));
    bool may_work = srv_caller_require(&caller, SRV_ROLE_WORKER, job, &error);
    require(admitted == srv_caller_renew(&caller, again, &error));
    require(may_work == srv_caller_may(&caller, SRV_ROLE_WORKER, job));
}

static void try_words(srv_access *access, srv_access *again, char *text) {
    const char *previous = "";
    char *rest;
    char *word = strtok_r(text, " \t\n", &rest);
    for (size_t i = 0; word && i < MOST_WORDS; i++, word = strtok_r(NULL, " \t\n", &rest)) {
        const char *colon = strchr(word, ':');
        const char *value = colon ? colon + 1 : word;
        topo_buf header = {0};
        topo_buf_printf(&header, "Bearer %s", value);
        try_credentials(access, again, &(srv_credentials){header.data, header.size}, previous);
        try_credentials(access, again, &(srv_credentials){NULL, 0, &value, 1}, previous);
        topo_buf_fini(&header);
        previous = word;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    topo_error error;
    srv_access_unref(srv_access_parse((const char *)data, size, &error));

    topo_buf text = {0};
    topo_buf_append(&text, data, size);
    if (topo_clean_text(&text, &error) && text.size > 0) {
        srv_access *access = srv_access_parse(text.data, text.size, &error);
        srv_access *again = srv_access_parse(text.data, text.size, &error);
        if (access && again)
            try_words(access, again, text.data);
        else
            require(strncmp(error.message, "line ", 5) == 0);
        srv_access_unref(access);
        srv_access_unref(again);
    }
    topo_buf_fini(&text);
    return 0;
}
