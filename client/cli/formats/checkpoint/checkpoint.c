#include "client/cli/formats/checkpoint/checkpoint.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "client/cli/formats/json.h"

#define INDEX_NAME "model.safetensors.index.json"
#define SINGLE_NAME "model.safetensors"
#define MAX_INDEX ((size_t)256 << 20)

static bool has_suffix(const char *name, const char *suffix) {
    size_t length = strlen(name), tail = strlen(suffix);
    return length >= tail && strcmp(name + length - tail, suffix) == 0;
}

/* A dangling link counts: it is a download that went wrong, to be reported and not passed over. */
static bool is_present(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

static char *in_folder(const cli_reader *reader, const cli_checkpoint *checkpoint,
                       const char *name) {
    const char *folder = checkpoint->folder;
    return cli_arena_printf(reader->arena, "%s%s%s", folder, has_suffix(folder, "/") ? "" : "/",
                            name);
}

/* `checkpoint->files` has room for it. */
static cli_weights_file *add_file(const cli_reader *reader, cli_checkpoint *checkpoint,
                                  const char *name) {
    cli_weights_file *file = CLI_ARENA_NEW(reader->arena, cli_weights_file, 1);
    file->path = in_folder(reader, checkpoint, name);
    checkpoint->files[checkpoint->file_count++] = file;
    return file;
}

static bool add_tensor(const cli_reader *reader, cli_checkpoint *checkpoint,
                       cli_stored_tensor *tensor) {
    const cli_stored_tensor *other = cli_checkpoint_find(checkpoint, tensor->name);
    if (other)
        return cli_refuse(reader,
                          "%s: tensor %s is in %s too; remove the file that does not belong",
                          tensor->file->path, tensor->name, other->file->path);
    if (!topo_map_puts(&checkpoint->tensors, tensor->name, tensor))
        cli_need(NULL);
    return true;
}

static bool read_file(const cli_reader *reader, cli_checkpoint *checkpoint,
                      cli_weights_file *file) {
    bool ok = cli_safetensors_read(reader, file);
    for (size_t i = 0; ok && i < file->tensor_count; i++)
        ok = add_tensor(reader, checkpoint, &file->tensors[i]);
    return ok;
}

static bool add_single_file(const cli_reader *reader, cli_checkpoint *checkpoint,
                            const char *name) {
    checkpoint->files = CLI_ARENA_NEW(reader->arena, cli_weights_file *, 1);
    return read_file(reader, checkpoint, add_file(reader, checkpoint, name));
}

bool cli_checkpoint_fail_absent(const cli_reader *reader, const cli_weights_file *file) {
    return cli_refuse(reader, "%s: missing, though " INDEX_NAME " names it; download it",
                      file->path);
}

static bool add_absent_tensor(const cli_reader *reader, cli_checkpoint *checkpoint,
                              const char *name, const cli_weights_file *file) {
    if (checkpoint->needed == CLI_EVERY_FILE)
        return cli_checkpoint_fail_absent(reader, file);
    cli_stored_tensor *tensor = CLI_ARENA_NEW(reader->arena, cli_stored_tensor, 1);
    *tensor =
        (cli_stored_tensor){.name = cli_arena_printf(reader->arena, "%s", name), .file = file};
    return add_tensor(reader, checkpoint, tensor);
}

static bool stays_inside(const char *name) {
    return name[0] && name[0] != '/' && strncmp(name, "../", 3) != 0 && !strstr(name, "/../");
}

/* `opened` holds the files by their names in the index. */
static bool follow_entry(const cli_reader *reader, cli_checkpoint *checkpoint, const char *index,
                         const char *tensor, const char *name, topo_map *opened) {
    if (!name || !stays_inside(name))
        return cli_refuse(reader, "%s: weight_map must give %s a file inside the folder", index,
                          tensor);
    cli_weights_file *file = topo_map_gets(opened, name);
    if (!file) {
        file = add_file(reader, checkpoint, name);
        file->absent = !is_present(file->path);
        if (!file->absent && !read_file(reader, checkpoint, file))
            return false;
        if (!topo_map_puts(opened, name, file))
            cli_need(NULL);
    }
    if (file->absent)
        return add_absent_tensor(reader, checkpoint, tensor, file);
    const cli_stored_tensor *stored = cli_checkpoint_find(checkpoint, tensor);
    if (!stored || stored->file != file)
        return cli_refuse(reader, "%s: lacks the tensor %s, which " INDEX_NAME " places there",
                          file->path, tensor);
    return true;
}

static bool follow_weight_map(const cli_reader *reader, cli_checkpoint *checkpoint,
                              const char *index, json_t *weight_map) {
    if (json_object_size(weight_map) == 0)
        return cli_refuse(reader, "%s: has no weight_map of tensors to files", index);
    checkpoint->files =
        CLI_ARENA_NEW(reader->arena, cli_weights_file *, json_object_size(weight_map));
    topo_map opened = {0};
    bool ok = true;
    for (void *at = json_object_iter(weight_map); ok && at;
         at = json_object_iter_next(weight_map, at))
        ok = follow_entry(reader, checkpoint, index, json_object_iter_key(at),
                          json_string_value(json_object_iter_value(at)), &opened);
    topo_map_fini(&opened);
    return ok;
}

static bool add_indexed_files(const cli_reader *reader, cli_checkpoint *checkpoint,
                              const char *path) {
    topo_buf text = {0};
    if (!topo_read_text(path, MAX_INDEX, &text, reader->error))
        return false;
    json_t *index = cli_json_object(text.data, text.size, JSON_DECODE_INT_AS_REAL, reader->error);
    topo_buf_fini(&text);
    if (!index) {
        topo_error_prefix(reader->error, "%s", path);
        return false;
    }
    bool ok = follow_weight_map(reader, checkpoint, path, json_object_get(index, "weight_map"));
    json_decref(index);
    return ok;
}

/* Hidden files include the "._NAME" that macOS leaves beside each one that it copies. */
static int is_weights(const struct dirent *entry) {
    return entry->d_name[0] != '.' && has_suffix(entry->d_name, ".safetensors");
}

static bool add_listed_files(const cli_reader *reader, cli_checkpoint *checkpoint) {
    struct dirent **entries;
    int count = scandir(checkpoint->folder, &entries, is_weights, alphasort);
    if (count < 0)
        return cli_refuse(reader, "%s: %s", checkpoint->folder, strerror(errno));
    checkpoint->files = CLI_ARENA_NEW(reader->arena, cli_weights_file *, (size_t)count);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        ok = ok && read_file(reader, checkpoint, add_file(reader, checkpoint, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return ok;
}

static int by_path(const void *left, const void *right) {
    const cli_weights_file *const *a = left, *const *b = right;
    return strcmp((*a)->path, (*b)->path);
}

static bool add_folder(const cli_reader *reader, cli_checkpoint *checkpoint) {
    if (is_present(checkpoint->index)) {
        if (!add_indexed_files(reader, checkpoint, checkpoint->index))
            return false;
        qsort(checkpoint->files, checkpoint->file_count, sizeof *checkpoint->files, by_path);
        return true;
    }
    if (is_present(in_folder(reader, checkpoint, SINGLE_NAME)))
        return add_single_file(reader, checkpoint, SINGLE_NAME);
    return add_listed_files(reader, checkpoint);
}

bool cli_checkpoint_init(const cli_reader *reader, cli_checkpoint *checkpoint, const char *path,
                         cli_files_needed needed) {
    *checkpoint = (cli_checkpoint){.needed = needed, .folder = path};
    struct stat status;
    if (stat(path, &status) != 0)
        return cli_refuse(reader,
                          "%s: %s; --model takes a folder on this machine, or its config.json",
                          path, strerror(errno));
    const char *name = "";
    if (!S_ISDIR(status.st_mode)) {
        const char *slash = strrchr(path, '/');
        name = slash ? slash + 1 : path;
        checkpoint->folder =
            slash ? cli_arena_printf(reader->arena, "%.*s", (int)(name - path), path) : ".";
    }
    checkpoint->index = in_folder(reader, checkpoint, INDEX_NAME);
    checkpoint->config = in_folder(reader, checkpoint, "config.json");
    const char *quant_config = in_folder(reader, checkpoint, "hf_quant_config.json");
    checkpoint->quant_config = is_present(quant_config) ? quant_config : NULL;
    if (has_suffix(name, ".safetensors"))
        return add_single_file(reader, checkpoint, name);
    if (!name[0] || strcmp(name, "config.json") == 0 || strcmp(name, INDEX_NAME) == 0)
        return add_folder(reader, checkpoint);
    checkpoint->config = path;
    checkpoint->quant_config = NULL;
    return true;
}

void cli_checkpoint_fini(cli_checkpoint *checkpoint) {
    topo_map_fini(&checkpoint->tensors);
}
