/* There are few files and reflection is rare, so each search decodes what it needs afresh. */
#include "server/api/schemas.h"

#include <string.h>

#include "rpc/decode.h"
#include "server/api/schema_set.h" /* an encoded FileDescriptorSet, from the build */

typedef struct {
    const Descriptor__FileSet *set;
    const Descriptor__File **files;
    topo_arena *arena;
} catalog;

static void *decode(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes,
                    topo_arena *arena) {
    topo_error ignored; /* the bytes are good, and the arena remembers running out */
    return rpc_decode(type, NULL, bytes.data, bytes.len, arena, &ignored);
}

static bool open_catalog(catalog *self, topo_arena *arena, topo_error *error) {
    self->arena = arena;
    self->set = decode(&descriptor__file_set__descriptor,
                       (ProtobufCBinaryData){sizeof schema_set, (uint8_t *)schema_set}, arena);
    if (!self->set ||
        !(self->files = TOPO_ARENA_NEW(arena, const Descriptor__File *, self->set->n_file)))
        return topo_fail_memory(error);
    for (size_t i = 0; i < self->set->n_file; i++)
        if (!(self->files[i] = decode(&descriptor__file__descriptor, self->set->file[i], arena)))
            return topo_fail_memory(error);
    return true;
}

/* Adds a file and its imports, unless it is there already. Returns whether there is such a file. */
static bool add_file(const catalog *self, const char *path, srv_schema_files *out) {
    size_t index = 0;
    while (index < self->set->n_file && strcmp(self->files[index]->name, path) != 0)
        index++;
    if (index == self->set->n_file)
        return false;
    for (size_t i = 0; i < out->count; i++)
        if (out->items[i].data == self->set->file[index].data)
            return true;
    out->items[out->count++] = self->set->file[index];
    for (size_t i = 0; i < self->files[index]->n_dependency; i++)
        add_file(self, self->files[index]->dependency[i], out);
    return true;
}

static bool gather(const catalog *self, const char *path, srv_schema_files *out,
                   topo_error *error) {
    *out = (srv_schema_files){
        .items = TOPO_ARENA_NEW(self->arena, ProtobufCBinaryData, self->set->n_file)};
    if (!out->items)
        return topo_fail_memory(error);
    return add_file(self, path, out) ||
           topo_fail(error, TOPO_NOT_FOUND, "there is no file \"%s\"", path);
}

bool srv_schema_by_path(const char *path, topo_arena *arena, srv_schema_files *out,
                        topo_error *error) {
    catalog self;
    return open_catalog(&self, arena, error) && gather(&self, path, out, error);
}

/* What follows "SCOPE." in `symbol`, or NULL. */
static const char *within(const char *symbol, const char *scope) {
    size_t length = strlen(scope);
    return strncmp(symbol, scope, length) == 0 && symbol[length] == '.' ? symbol + length + 1
                                                                        : NULL;
}

static bool declares(const ProtobufCBinaryData *scopes, size_t count, const char *symbol,
                     topo_arena *arena) {
    for (size_t i = 0; i < count; i++) {
        const Descriptor__Scope *scope = decode(&descriptor__scope__descriptor, scopes[i], arena);
        if (!scope)
            return false;
        if (strcmp(scope->name, symbol) == 0)
            return true;
        const char *rest = within(symbol, scope->name);
        if (!rest)
            continue;
        for (size_t m = 0; m < scope->n_member; m++)
            if (strcmp(scope->member[m]->name, rest) == 0)
                return true;
        return declares(scope->nested_type, scope->n_nested_type, rest, arena) ||
               declares(scope->enum_type, scope->n_enum_type, rest, arena);
    }
    return false;
}

bool srv_schema_by_symbol(const char *symbol, topo_arena *arena, srv_schema_files *out,
                          topo_error *error) {
    catalog self;
    if (!open_catalog(&self, arena, error))
        return false;
    for (size_t i = 0; i < self.set->n_file; i++) {
        const Descriptor__File *file = self.files[i];
        const char *rest = within(symbol, file->package);
        if (rest && (declares(file->service, file->n_service, rest, arena) ||
                     declares(file->message_type, file->n_message_type, rest, arena) ||
                     declares(file->enum_type, file->n_enum_type, rest, arena)))
            return gather(&self, file->name, out, error);
    }
    return arena->failed ? topo_fail_memory(error)
                         : topo_fail(error, TOPO_NOT_FOUND, "there is no symbol \"%s\"", symbol);
}
