/* diff: what differs between two revisions, in their specs and in where the ranks run. */
#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "client/cli/codec/show.h"
#include "client/cli/commands/jobs/commands.h"
#include "client/cli/commands/jobs/describe.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "rpc/field.h"
#include "topod/v1/admin_service.pb-c.h"

enum {
    VALUE_WIDTH = 300
};

/* A value is empty on the side that lacks it. */
typedef struct {
    const char *field, *from, *to;
} change;

typedef struct {
    cli_context *cli;
    topo_buf changes; /* of `change` */
} differ;

static void note(differ *diff, const char *field, const char *from, const char *to) {
    if (strcmp(from, to) != 0)
        topo_buf_append(&diff->changes, &(change){field, from, to}, sizeof(change));
}

/* ---- The spec ---- */

static const char *show_message(cli_context *cli, const ProtobufCMessage *message) {
    topo_buf text = {0};
    if (message)
        cli_append_message(&text, message);
    return cli_keep(cli, &text);
}

static const char *show_field(cli_context *cli, const ProtobufCMessage *message,
                              const ProtobufCFieldDescriptor *field) {
    topo_buf text = {0};
    if (!rpc_field_is_zero(message, field))
        cli_append_field(&text, message, field);
    return cli_keep(cli, &text);
}

static const ProtobufCMessage *child(const ProtobufCMessage *message,
                                     const ProtobufCFieldDescriptor *field, size_t index) {
    if (!rpc_field_is_present(message, field) || index >= rpc_field_count(message, field))
        return NULL;
    return *(ProtobufCMessage *const *)rpc_field_value(message, field, index);
}

/* Items that have a name, such as tensors and axes, are matched by it; others by position. */
static const char *item_key(cli_context *cli, const ProtobufCMessage *item, size_t index) {
    const ProtobufCFieldDescriptor *name =
        protobuf_c_message_descriptor_get_field_by_name(item->descriptor, "name");
    return name ? *(char *const *)rpc_field_value(item, name, 0) : cli_sprintf(cli, "%zu", index);
}

static topo_map index_items(cli_context *cli, const ProtobufCMessage *message,
                            const ProtobufCFieldDescriptor *field) {
    topo_map items = {0};
    const ProtobufCMessage *item;
    for (size_t i = 0; (item = child(message, field, i)); i++) {
        if (!topo_map_puts(&items, item_key(cli, item, i), (void *)item))
            cli_need(NULL);
    }
    return items;
}

static void compare(differ *diff, const char *path, const ProtobufCMessage *from,
                    const ProtobufCMessage *to);

static void compare_lists(differ *diff, const char *path, const ProtobufCFieldDescriptor *field,
                          const ProtobufCMessage *from, const ProtobufCMessage *to) {
    cli_context *cli = diff->cli;
    topo_map old_items = index_items(cli, from, field), new_items = index_items(cli, to, field);
    topo_buf old_order = {0}, new_order = {0};
    const ProtobufCMessage *item;
    for (size_t i = 0; (item = child(from, field, i)); i++) {
        const char *key = item_key(cli, item, i);
        const ProtobufCMessage *match = topo_map_gets(&new_items, key);
        compare(diff, cli_sprintf(cli, "%s[%s]", path, key), item, match);
        if (match)
            topo_buf_printf(&old_order, "%s%s", old_order.size ? ", " : "", key);
    }
    for (size_t i = 0; (item = child(to, field, i)); i++) {
        const char *key = item_key(cli, item, i);
        if (topo_map_gets(&old_items, key))
            topo_buf_printf(&new_order, "%s%s", new_order.size ? ", " : "", key);
        else
            compare(diff, cli_sprintf(cli, "%s[%s]", path, key), NULL, item);
    }
    note(diff, cli_sprintf(cli, "%s (order)", path), cli_keep(cli, &old_order),
         cli_keep(cli, &new_order));
    topo_map_fini(&old_items);
    topo_map_fini(&new_items);
}

static void compare(differ *diff, const char *path, const ProtobufCMessage *from,
                    const ProtobufCMessage *to) {
    cli_context *cli = diff->cli;
    if (!from || !to) {
        note(diff, path, show_message(cli, from), show_message(cli, to));
        return;
    }
    for (unsigned i = 0; i < from->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &from->descriptor->fields[i];
        const char *inner = cli_sprintf(cli, "%s%s%s", path, *path ? "." : "", field->name);
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            note(diff, inner, show_field(cli, from, field), show_field(cli, to, field));
        else if (field->label == PROTOBUF_C_LABEL_REPEATED)
            compare_lists(diff, inner, field, from, to);
        else
            compare(diff, inner, child(from, field, 0), child(to, field, 0));
    }
}

/* ---- The assignment: hosts that join or are replaced change it, and not the spec ---- */

/* The host of a rank, or its device where that names no host. Not terminated. */
static const char *place_of(const Topod__V1__DeviceConfigurationProto *devices, uint32_t rank,
                            int *length) {
    const char *name = rank < devices->n_device ? devices->device[rank] : "";
    *length = (int)strcspn(name, "/");
    return name;
}

static bool same_place(const Topod__V1__DeviceConfigurationProto *devices, uint32_t a, uint32_t b) {
    int a_length, b_length;
    const char *a_name = place_of(devices, a, &a_length), *b_name = place_of(devices, b, &b_length);
    return a_length == b_length && memcmp(a_name, b_name, (size_t)a_length) == 0;
}

static const char *show_place(cli_context *cli, const Topod__V1__DeviceConfigurationProto *devices,
                              uint32_t rank) {
    int length;
    const char *name = place_of(devices, rank, &length);
    return cli_sprintf(cli, "%.*s", length, name);
}

static bool compare_places(differ *diff, const Topod__V1__Job *from, const Topod__V1__Job *to) {
    cli_context *cli = diff->cli;
    Topod__V1__GetDevicesResponse *before = cli_get_devices(cli, cli->args[0], from->revision);
    Topod__V1__GetDevicesResponse *after =
        before ? cli_get_devices(cli, cli->args[0], to->revision) : NULL;
    if (!after)
        return false;
    /* A rank that a revision lacks has no place there, though its device may be a spare. */
    before->devices->n_device = TOPO_MIN(before->devices->n_device, from->rank_count);
    after->devices->n_device = TOPO_MIN(after->devices->n_device, to->rank_count);
    uint32_t count = TOPO_MAX(from->rank_count, to->rank_count);
    for (uint32_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && same_place(before->devices, first, end) &&
                              same_place(after->devices, first, end);)
            end++;
        note(diff,
             end - first > 1 ? cli_sprintf(cli, "host of ranks %u-%u", first, end - 1)
                             : cli_sprintf(cli, "host of rank %u", first),
             show_place(cli, before->devices, first), show_place(cli, after->devices, first));
    }
    return true;
}

/* ---- The command ---- */

static void write_changes(topo_writer *writer, const change *changes, size_t count) {
    topo_write_array(writer, "changes");
    for (size_t i = 0; i < count; i++) {
        topo_write_object(writer, NULL);
        topo_write_text(writer, "field", changes[i].field);
        topo_write_text(writer, "from", changes[i].from);
        topo_write_text(writer, "to", changes[i].to);
        topo_write_end(writer);
    }
    cli_writer_finish(writer);
}

static void print_side(cli_context *cli, const char *mark, const Topod__V1__Job *job) {
    cli_line(stdout, CLI_BOLD, "%s %s, revision %" PRIu64 ", %s%s%s%s%s", mark, job->spec->name,
             job->revision, cli_show_time(cli, job->update_unix_ms), *job->updated_by ? " by " : "",
             job->updated_by, *job->comment ? ": " : "", job->comment);
}

static void print_diff(const differ *diff, const Topod__V1__Job *from, const Topod__V1__Job *to) {
    cli_context *cli = diff->cli;
    const change *changes =
        cli_need(diff->changes.failed ? NULL : (void *)topo_buf_text(&diff->changes));
    size_t count = diff->changes.size / sizeof(change);
    topo_writer writer;
    if (cli_emit_start(cli, &writer)) {
        topo_write_text(&writer, "job", to->spec->name);
        topo_write_number(&writer, "from_revision", from->revision);
        topo_write_number(&writer, "to_revision", to->revision);
        write_changes(&writer, changes, count);
        return;
    }
    if (!count) {
        cli_line(stderr, CLI_PLAIN,
                 "There is no difference between revisions %" PRIu64 " and %" PRIu64 ".",
                 from->revision, to->revision);
        return;
    }
    print_side(cli, "---", from);
    print_side(cli, "+++", to);
    for (const change *each = changes; each < changes + count; each++) {
        /* Of two long values, show where they part. */
        size_t skip = 0;
        while (each->from[skip] == each->to[skip])
            skip++;
        skip = skip < VALUE_WIDTH / 2 ? 0 : topo_utf8_trim(each->from, skip - VALUE_WIDTH / 10);
        if (*each->from)
            cli_line(stdout, CLI_RED, "- %s: %s%s", each->field, skip ? "..." : "",
                     cli_show_brief(cli, each->from + skip, VALUE_WIDTH));
        if (*each->to)
            cli_line(stdout, CLI_GREEN, "+ %s: %s%s", each->field, skip ? "..." : "",
                     cli_show_brief(cli, each->to + skip, VALUE_WIDTH));
    }
}

/* The kept revision before `newest`, or that one itself if it is the first. 0 on failure. */
static uint64_t revision_before(cli_context *cli, uint64_t newest) {
    Topod__V1__ListRevisionsRequest request = TOPOD__V1__LIST_REVISIONS_REQUEST__INIT;
    request.job = cli->args[0];
    const Topod__V1__ListRevisionsResponse *reply = cli_call(cli, &request.base);
    for (size_t i = 0; reply && i < reply->n_revisions; i++) {
        if (reply->revisions[i]->revision < newest)
            return reply->revisions[i]->revision;
    }
    return reply ? newest : 0;
}

static bool run_diff(cli_context *cli) {
    uint64_t first, second;
    if (!cli_revision_argument(cli, 1, &first) || !cli_revision_argument(cli, 2, &second))
        return false;
    const Topod__V1__Job *to = cli_get_job(cli, cli->args[0], second);
    if (!to || (!first && !(first = revision_before(cli, to->revision))))
        return false;
    const Topod__V1__Job *from = cli_get_job(cli, cli->args[0], first);
    if (!from)
        return false;

    differ diff = {cli};
    compare(&diff, "", &from->spec->base, &to->spec->base);
    bool ok = compare_places(&diff, from, to);
    if (ok)
        print_diff(&diff, from, to);
    topo_buf_fini(&diff.changes);
    return ok;
}

const cli_command cli_diff_command = {
    .name = "diff",
    .usage = "JOB [R1 [R2]]",
    .min_args = 1,
    .max_args = 3,
    .summary = "Show what changed between two revisions",
    .description = "Lists the fields of the spec that differ, and the ranks whose host does. R2 is "
                   "the newest unless it is given, and R1 the one before that. The exit code is 0 "
                   "whether or not they differ.",
    .examples = "# The last change\n"
                "topoctl diff chat\n"
                "topoctl diff chat 2 5\n",
    .run = run_diff,
};
