#include "client/cli/formats/onnx/job.h"

#include <stdio.h>

#include "base/map.h"
#include "client/cli/formats/input.h"
#include "client/cli/formats/onnx/sharding.h"
#include "client/cli/formats/onnx/skim.h"
#include "topology/bounds.h"

typedef Onnx__DeviceConfigurationProto onnx_devices;

/* In proto2 an absent string is NULL. */
static char *text_of(char *field) {
    return field ? field : "";
}

static const onnx_devices *choose_devices(const cli_reader *reader, const Onnx__ModelProto *model,
                                          const char *name) {
    if (!name && model->n_configuration == 1)
        return model->configuration[0];
    for (size_t i = 0; name && i < model->n_configuration; i++)
        if (strcmp(text_of(model->configuration[i]->name), name) == 0)
            return model->configuration[i];
    topo_buf list = {0};
    for (size_t i = 0; i < model->n_configuration; i++)
        topo_buf_printf(&list, "%s%s", i ? ", " : "", text_of(model->configuration[i]->name));
    const char *names = cli_arena_keep(reader->arena, &list);
    if (model->n_configuration == 0)
        (void)cli_refuse(reader, "has no device configuration, so it says nothing of placement");
    else if (name)
        (void)cli_refuse(reader, "has no configuration \"%s\"; it has %s", name, names);
    else
        (void)cli_refuse(reader, "choose one of its configurations with --configuration: %s",
                         names);
    return NULL;
}

static bool has_sizes(const Topod__V1__JobSpec *spec) {
    const Topod__V1__ParallelismInfo *sizes = spec->parallelism;
    return spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MESH ||
           (sizes && (sizes->pipeline_parallel_size > 1 || sizes->data_parallel_size > 1));
}

static bool set_devices(const cli_reader *reader, const onnx_devices *from, bool keep_tp,
                        Topod__V1__JobSpec *spec) {
    if (!text_of(from->name)[0])
        return cli_refuse(reader, "its device configuration has no name");
    if (from->num_devices < 1 || (uint32_t)from->num_devices > TOPO_MAX_RANKS)
        return cli_refuse(reader, "configuration %s: num_devices is %d, and must be from 1 to %u",
                          from->name, from->num_devices, TOPO_MAX_RANKS);
    if (from->n_device && from->n_device != (size_t)from->num_devices)
        return cli_refuse(reader, "configuration %s: num_devices is %d, but it names %zu",
                          from->name, from->num_devices, from->n_device);
    spec->devices = CLI_ARENA_NEW(reader->arena, Topod__V1__DeviceConfigurationProto, 1);
    topod__v1__device_configuration_proto__init(spec->devices);
    spec->devices->name = from->name;
    if (spec->n_hosts == 0) {
        spec->devices->num_devices = from->num_devices;
        spec->devices->device = from->device;
        spec->devices->n_device = from->n_device;
    }
    if (!keep_tp && !has_sizes(spec)) {
        spec->parallelism = CLI_ARENA_NEW(reader->arena, Topod__V1__ParallelismInfo, 1);
        topod__v1__parallelism_info__init(spec->parallelism);
        spec->parallelism->tensor_parallel_size = (uint32_t)from->num_devices;
    }
    return true;
}

/* TensorProto.DataType as safetensors spells it; "" for one that it lacks. */
static char *dtype_of(int32_t data_type) {
    static char *const names[] = {
        [1] = "F32",      [2] = "U8",           [3] = "I8",       [4] = "U16",
        [5] = "I16",      [6] = "I32",          [7] = "I64",      [9] = "BOOL",
        [10] = "F16",     [11] = "F64",         [12] = "U32",     [13] = "U64",
        [14] = "C64",     [16] = "BF16",        [17] = "F8_E4M3", [18] = "F8_E4M3FNUZ",
        [19] = "F8_E5M2", [20] = "F8_E5M2FNUZ", [23] = "F4",      [24] = "F8_E8M0",
    };
    return text_of((uint32_t)data_type < TOPO_COUNT(names) ? names[data_type] : NULL);
}

static bool add_initializer(const cli_reader *reader, const Onnx__TensorProto *from,
                            topo_map *by_name, Topod__V1__Model *model) {
    Topod__V1__TensorSpec *tensor = CLI_ARENA_NEW(reader->arena, Topod__V1__TensorSpec, 1);
    topod__v1__tensor_spec__init(tensor);
    tensor->name = text_of(from->name);
    tensor->dtype = dtype_of(from->data_type);
    if (!tensor->name[0])
        return cli_refuse(reader, "initializer %zu has no name", model->n_tensors);
    if (topo_map_gets(by_name, tensor->name))
        return cli_refuse(reader, "two initializers are called %s", tensor->name);
    if (from->n_dims > TOPO_MAX_DIMS)
        return cli_refuse(reader, "%s has more than %u dimensions", tensor->name, TOPO_MAX_DIMS);
    tensor->shape = CLI_ARENA_NEW(reader->arena, uint64_t, from->n_dims);
    for (size_t i = 0; i < from->n_dims; i++) {
        if (from->dims[i] < 0)
            return cli_refuse(reader, "%s has a negative dimension", tensor->name);
        tensor->shape[tensor->n_shape++] = (uint64_t)from->dims[i];
    }
    if (!topo_map_puts(by_name, tensor->name, tensor))
        cli_need(NULL);
    model->tensors[model->n_tensors++] = tensor;
    return true;
}

/* Specs of what is no initializer, such as an activation, are passed over. */
static bool place_by_node(const cli_reader *reader, const Onnx__NodeProto *node,
                          const onnx_devices *devices, const topo_map *by_name) {
    for (size_t i = 0; i < node->n_device_configurations; i++) {
        const Onnx__NodeDeviceConfigurationProto *placement = node->device_configurations[i];
        if (strcmp(text_of(placement->configuration_id), devices->name) != 0)
            continue;
        for (size_t j = 0; j < placement->n_sharding_spec; j++) {
            const Onnx__ShardingSpecProto *sharding = placement->sharding_spec[j];
            Topod__V1__TensorSpec *tensor = topo_map_gets(by_name, text_of(sharding->tensor_name));
            if (tensor &&
                !cli_onnx_place(reader, sharding, (uint32_t)devices->num_devices, tensor)) {
                topo_error_prefix(reader->error, "%.200s", tensor->name);
                return false;
            }
        }
    }
    return true;
}

static void warn_of_gaps(const cli_reader *reader, const Onnx__GraphProto *graph,
                         const Topod__V1__Model *model, cli_warnings *warnings) {
    size_t unsized = 0, unplaced = 0;
    for (size_t i = 0; i < model->n_tensors; i++) {
        unsized += !model->tensors[i]->dtype[0];
        unplaced += !model->tensors[i]->n_device_group;
    }
    if (unplaced)
        cli_arena_warn(reader->arena, warnings,
                       "initializers with no sharding spec are whole on every rank: %zu of %zu",
                       unplaced, model->n_tensors);
    if (unsized)
        cli_arena_warn(reader->arena, warnings,
                       "initializers of a type that safetensors lacks count as no bytes: %zu",
                       unsized);
    if (graph->n_sparse_initializer)
        cli_arena_warn(reader->arena, warnings, "sparse initializers are left out: %zu",
                       graph->n_sparse_initializer);
}

bool cli_onnx_job(const cli_reader *reader, const Onnx__ModelProto *model, cli_onnx_choice choice,
                  Topod__V1__JobSpec *spec, cli_warnings *warnings) {
    const Onnx__GraphProto *graph = model->graph;
    if (!graph)
        return cli_refuse(reader, "not an ONNX model, or cut short: it has no graph");
    const onnx_devices *devices = choose_devices(reader, model, choice.configuration);
    if (!devices || !set_devices(reader, devices, choice.keep_tp, spec))
        return false;
    spec->model = CLI_ARENA_NEW(reader->arena, Topod__V1__Model, 1);
    topod__v1__model__init(spec->model);
    spec->model->tensors =
        CLI_ARENA_NEW(reader->arena, Topod__V1__TensorSpec *, graph->n_initializer);
    topo_map by_name = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < graph->n_initializer; i++)
        ok = add_initializer(reader, graph->initializer[i], &by_name, spec->model);
    for (size_t i = 0; ok && i < graph->n_node; i++)
        ok = place_by_node(reader, graph->node[i], devices, &by_name);
    topo_map_fini(&by_name);
    if (ok)
        warn_of_gaps(reader, graph, spec->model, warnings);
    return ok;
}

bool cli_import_onnx(const cli_reader *reader, const char *path, cli_onnx_choice choice,
                     Topod__V1__JobSpec *spec, cli_warnings *warnings) {
    struct stat status;
    int fd = cli_input_open(path, &status, reader->error);
    if (fd < 0)
        return false;
    FILE *file = cli_need(fdopen(fd, "rb"));
    const Onnx__ModelProto *model = cli_onnx_skim(reader, file, (uint64_t)status.st_size);
    fclose(file);
    if (model && cli_onnx_job(reader, model, choice, spec, warnings))
        return true;
    topo_error_prefix(reader->error, "%s", path);
    return false;
}
