/* The table of a daemon without credentials: root, its own user, and the members of one group.
 *
 * The members are listed beforehand, not looked up for each caller, since a directory service may
 * take seconds to answer and the loops cannot wait.
 */
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "server/access/access_table.h"

#define USER_RECORD_MAX 16384
#define GROUP_RECORD_MAX ((size_t)4 << 20)

/* What the kernel calls every user whom this user namespace has no number for. */
#define OVERFLOW_UID 65534

typedef struct {
    srv_access *access;
    topo_buf found; /* of srv_credential */
    bool sees_every_user;
} listing;

static bool is_in_first_namespace(void) {
    topo_buf map = {0};
    bool whole = topo_read_file("/proc/self/uid_map", USER_RECORD_MAX, &map, NULL) &&
                 strstr(map.data, " 4294967295\n");
    topo_buf_fini(&map);
    return whole;
}

/* `name` may be NULL. */
static const char *describe(listing *list, uid_t user, const char *name) {
    topo_arena *arena = &list->access->arena;
    return name && topo_utf8_valid(name, strlen(name)) ? topo_arena_strdup(arena, name)
                                                       : topo_arena_printf(arena, "uid %u", user);
}

static void add(listing *list, uid_t user, const char *name) {
    static const srv_grant everything = {.role = SRV_ROLE_OPERATOR, .glob = "*"};
    srv_credential credential = {
        .caller = describe(list, user, name), .user = user, .grants = &everything};
    if (user != OVERFLOW_UID || list->sees_every_user)
        topo_buf_append(&list->found, &credential, sizeof credential);
}

static void add_by_number(listing *list, uid_t user) {
    char record[USER_RECORD_MAX];
    struct passwd entry, *found = NULL;
    getpwuid_r(user, &entry, record, sizeof record, &found);
    add(list, user, found ? found->pw_name : NULL);
}

/* Returns 0 or an errno, as the next two do. A group may name users who are gone. */
static int add_by_name(listing *list, const char *name) {
    char record[USER_RECORD_MAX];
    struct passwd entry, *found;
    int cause = getpwnam_r(name, &entry, record, sizeof record, &found);
    if (found)
        add(list, found->pw_uid, found->pw_name);
    return cause == ENOENT ? 0 : cause;
}

/* A group does not name those whose primary group it is. Only the local ones can be listed. */
static int add_by_primary_group(listing *list, gid_t group) {
    FILE *file = fopen("/etc/passwd", "re");
    if (!file)
        return errno;
    char record[USER_RECORD_MAX];
    struct passwd entry, *found;
    int cause;
    while ((cause = fgetpwent_r(file, &entry, record, sizeof record, &found)) == 0)
        if (found->pw_gid == group)
            add(list, found->pw_uid, found->pw_name);
    fclose(file);
    return cause == ENOENT ? 0 : cause;
}

static int add_members(listing *list, const struct group *group) {
    int cause = add_by_primary_group(list, group->gr_gid);
    for (char **member = group->gr_mem; !cause && *member; member++)
        cause = add_by_name(list, *member);
    return cause;
}

static bool add_group(listing *list, const char *name, topo_error *error) {
    char *record = malloc(GROUP_RECORD_MAX);
    struct group entry, *found = NULL;
    int cause = record ? getgrnam_r(name, &entry, record, GROUP_RECORD_MAX, &found) : ENOMEM;
    if (found)
        cause = add_members(list, found);
    free(record);
    if (cause)
        return topo_fail(error, TOPO_UNAVAILABLE, "cannot list the group %s: %s", name,
                         strerror(cause));
    return found ||
           topo_fail(error, TOPO_NOT_FOUND,
                     "--allow-group: there is no group %s; `getent group` lists them", name);
}

/* Moves what was found into the table, each user once. */
static bool file_users(listing *list, topo_error *error) {
    srv_access *access = list->access;
    access->credentials = topo_arena_copy(&access->arena, list->found.data, list->found.size);
    if (list->found.failed || access->arena.failed)
        return topo_fail_memory(error);
    access->credential_count = list->found.size / sizeof *access->credentials;
    for (size_t i = 0; i < access->credential_count; i++) {
        srv_credential *each = &access->credentials[i];
        if (!topo_map_get(&access->users, &each->user, sizeof each->user) &&
            !topo_map_put(&access->users, &each->user, sizeof each->user, each))
            return topo_fail_memory(error);
    }
    return true;
}

srv_access *srv_access_of_users(const char *group, topo_error *error) {
    listing list = {.access = srv_access_new(error), .sees_every_user = is_in_first_namespace()};
    if (!list.access)
        return NULL;
    add_by_number(&list, 0);
    add_by_number(&list, geteuid());
    list.access->admits =
        group ? topo_arena_printf(&list.access->arena,
                                  "root, its own user (uid %u) and the group %s; to join that, "
                                  "have root run `usermod -aG %s USER`",
                                  geteuid(), group, group)
              : topo_arena_printf(&list.access->arena,
                                  "root and its own user (uid %u); start it with --allow-group "
                                  "GROUP or --access-file FILE to let others in, or with "
                                  "--insecure to let everyone in",
                                  geteuid());
    bool ok = (!group || add_group(&list, group, error)) && file_users(&list, error);
    topo_buf_fini(&list.found);
    if (ok)
        return list.access;
    srv_access_unref(list.access);
    return NULL;
}

uint64_t srv_access_hash_users(const srv_access *access) {
    uint64_t hash = 0;
    for (size_t i = 0; i < access->credential_count; i++)
        hash += topo_hash(0, &access->credentials[i].user, sizeof(uid_t));
    return hash;
}
