#include "topology/draft.h"

#include "topology/assign.h"
#include "topology/hostlist.h"
#include "topology/hostmap.h"

struct topo_draft_device {
    topo_draft_entry *entry;
    const char *suffix;                  /* "/3" */
    topo_draft_device *next, *next_here; /* in the job, and of the same entry */
};

static void *need(topo_draft *draft, void *allocation) {
    draft->failed |= !allocation;
    return allocation;
}

#define NEW(draft, type, count) ((type *)need(draft, TOPO_ARENA_NEW((draft)->arena, type, count)))

static void file_by_name(topo_draft *draft, topo_draft_entry *entry) {
    draft->failed |= !topo_hostmap_put(&draft->by_name, entry->host.name, entry, draft->arena);
}

static void add_devices(topo_draft *draft, topo_draft_entry *entry, uint32_t count) {
    if (draft->device_count < draft->rank_count)
        entry->ranks += TOPO_MIN(count, draft->rank_count - draft->device_count);
    entry->host.devices += count;
    draft->device_count += count;
}

static topo_draft_entry *add_entry(topo_draft *draft, topo_candidate host) {
    host.devices = TOPO_MIN(host.devices, TOPO_MAX_RANKS - draft->device_count);
    topo_draft_entry *entry =
        draft->device_count == TOPO_MAX_RANKS ? NULL : NEW(draft, topo_draft_entry, 1);
    if (!entry || !need(draft, (void *)host.name))
        return NULL;
    *entry =
        (topo_draft_entry){.index = draft->entry_count++, .host = host, .named_end = &entry->named};
    entry->host.devices = 0;
    add_devices(draft, entry, host.devices);
    file_by_name(draft, entry);
    *draft->end = entry;
    draft->end = &entry->next;
    return entry;
}

/* ---- From a record. Hosts that have an entry already are passed over. ---- */

static void load_groups(topo_draft *draft, Topod__V1__HostGroup *const *groups, size_t count) {
    for (size_t i = 0; i < count && !draft->failed; i++) {
        topo_hostlist list;
        if (!topo_hostlist_parse(&list, groups[i]->names, draft->arena, NULL)) {
            draft->failed = true;
            return;
        }
        for (uint32_t j = 0; j < list.count; j++) {
            char name[TOPO_MAX_HOST_NAME + 1];
            size_t size = topo_hostlist_name(&list, j, name);
            if (topo_hostmap_get(&draft->by_name, name) ||
                topo_hostmap_get(&draft->passed_over, name))
                continue;
            add_entry(draft, (topo_candidate){topo_arena_copy(draft->arena, name, size),
                                              groups[i]->devices_per_host, groups[i]->location,
                                              groups[i]->n_location});
        }
    }
}

static void load_named(topo_draft *draft, char *const *names, size_t count) {
    size_t known = draft->entry_count;
    for (size_t i = 0; i < count && !draft->failed; i++) {
        const char *suffix = strchrnul(names[i], '/');
        const char *host =
            need(draft, topo_arena_copy(draft->arena, names[i], (size_t)(suffix - names[i])));
        if (!host || topo_hostmap_get(&draft->passed_over, host))
            continue;
        topo_draft_entry *entry = topo_hostmap_get(&draft->by_name, host);
        if (!entry && !(entry = add_entry(draft, (topo_candidate){.name = host})))
            return;
        topo_draft_device *device = entry->index < known ? NULL : NEW(draft, topo_draft_device, 1);
        if (!device)
            continue;
        add_devices(draft, entry, 1);
        *device = (topo_draft_device){.entry = entry, .suffix = suffix};
        *entry->named_end = *draft->named_end = device;
        entry->named_end = &device->next_here;
        draft->named_end = &device->next;
    }
}

static void load_list(topo_draft *draft, const Topod__V1__DeviceConfigurationProto *devices,
                      Topod__V1__HostGroup *const *groups, size_t group_count) {
    if (group_count)
        load_groups(draft, groups, group_count);
    else if (devices && devices->n_device && strchr(devices->device[0], '/'))
        load_named(draft, devices->device, devices->n_device);
}

void topo_draft_init(topo_draft *draft, const Topod__V1__JobSpec *spec,
                     const topo_assignment *history, uint32_t rank_count, topo_arena *arena) {
    *draft = (topo_draft){
        .arena = arena,
        .spec = spec,
        .rank_count = rank_count,
        .end = &draft->first,
        .named_end = &draft->named,
        .record = TOPOD__STORE__V1__ASSIGNMENT__INIT,
    };
    if (history) {
        draft->record.replacements = history->replacements;
        draft->record.n_replacements = draft->replacement_room = history->n_replacements;
        draft->record.forgotten = history->forgotten;
        draft->first_serial = draft->serial = topo_history_serial(history);
    }
}

void topo_draft_fini(topo_draft *draft) {
    topo_map_fini(&draft->by_name);
}

void topo_draft_add(topo_draft *draft, topo_candidate host) {
    add_entry(draft, host);
}

void topo_draft_load(topo_draft *draft, const topo_assignment *assignment) {
    if (assignment && (assignment->devices || assignment->n_hosts))
        load_list(draft, assignment->devices, assignment->hosts, assignment->n_hosts);
    else if (assignment && assignment->n_kept)
        load_groups(draft, assignment->kept, assignment->n_kept);
    else
        load_list(draft, draft->spec->devices, draft->spec->hosts, draft->spec->n_hosts);
}

void topo_draft_top_up(topo_draft *draft) {
    draft->failed |= !topo_history_barred(&draft->passed_over, &draft->record, draft->arena);
    topo_draft_load(draft, NULL);
    topo_map_fini(&draft->passed_over);
    if (draft->device_count < draft->rank_count)
        topo_draft_load(draft, NULL);
}

/* ---- Changes ---- */

static void swap_suffixes(topo_draft_device *a, topo_draft_device *b) {
    for (; a && b; a = a->next_here, b = b->next_here) {
        const char *suffix = a->suffix;
        a->suffix = b->suffix;
        b->suffix = suffix;
    }
}

void topo_draft_move(topo_draft *draft, const char *old_host, topo_candidate host) {
    topo_draft_entry *entry = topo_hostmap_get(&draft->by_name, old_host);
    topo_draft_entry *other = topo_hostmap_get(&draft->by_name, host.name);
    if (!entry || (other && (other->index <= entry->index || other->host.devices < entry->ranks)))
        return;
    topo_candidate leaving = entry->host;
    topo_hostmap_remove(&draft->by_name, old_host);
    if (other) {
        if (other->host.devices >= entry->host.devices)
            swap_suffixes(entry->named, other->named);
        host = other->host;
        other->dropped = !other->ranks;
    }
    if (other && other->ranks) {
        leaving.devices = other->host.devices;
        other->host = leaving;
        file_by_name(draft, other);
    }
    /* An entry keeps no more devices than its host has. */
    if (!host.devices || host.devices > entry->host.devices)
        host.devices = entry->host.devices;
    entry->host = host;
    file_by_name(draft, entry);
}

void topo_draft_record(topo_draft *draft, const char *old_host, const char *new_host,
                       const char *why) {
    topo_assignment *record = &draft->record;
    if (record->n_replacements == draft->replacement_room) {
        size_t room = 2 * draft->replacement_room + 1;
        topo_replacement **grown = NEW(draft, topo_replacement *, room);
        if (!grown)
            return;
        for (size_t i = 0; i < record->n_replacements; i++)
            grown[i] = record->replacements[i];
        record->replacements = grown;
        draft->replacement_room = room;
    }
    topo_replacement *replacement = NEW(draft, topo_replacement, 1);
    if (!replacement)
        return;
    topod__store__v1__assignment__replacement__init(replacement);
    replacement->old_host = (char *)old_host;
    replacement->new_host = (char *)new_host;
    if (why) {
        replacement->automatic = true;
        replacement->serial = ++draft->serial;
        replacement->why = need(draft, topo_arena_strdup(draft->arena, why));
    }
    record->replacements[record->n_replacements++] = replacement;
}

/* ---- Back to a record ---- */

static bool alike(const topo_candidate *a, const topo_candidate *b) {
    return a->devices == b->devices && a->location_count == b->location_count &&
           topo_shared_levels(a, b) == a->location_count;
}

static Topod__V1__HostGroup *write_group(topo_draft *draft, const topo_candidate *like,
                                         const char **names, size_t count) {
    Topod__V1__HostGroup *group = NEW(draft, Topod__V1__HostGroup, 1);
    if (!group)
        return NULL;
    topo_buf list = {0};
    topo_hostlist_compress(&list, names, count);
    topod__v1__host_group__init(group);
    group->names = need(draft, list.failed ? NULL : topo_arena_strdup(draft->arena, list.data));
    group->devices_per_host = like->devices;
    group->location = (char **)like->location;
    group->n_location = like->location_count;
    topo_buf_fini(&list);
    return group;
}

/* Returns the number of devices. */
static uint32_t write_groups(topo_draft *draft, Topod__V1__HostGroup ***groups, size_t *count) {
    const char **names = NEW(draft, const char *, draft->entry_count);
    *groups = NEW(draft, Topod__V1__HostGroup *, draft->entry_count);
    uint32_t devices = 0;
    for (const topo_draft_entry *entry = draft->first; entry && !draft->failed;) {
        const topo_candidate *like = &entry->host;
        uint32_t size = 0;
        for (; entry && (entry->dropped || alike(&entry->host, like)); entry = entry->next) {
            if (!entry->dropped)
                names[size++] = entry->host.name;
        }
        if (size)
            (*groups)[(*count)++] = write_group(draft, like, names, size);
        devices += size * like->devices;
    }
    return devices;
}

static uint32_t write_named(topo_draft *draft, Topod__V1__DeviceConfigurationProto *devices) {
    devices->device = NEW(draft, char *, draft->device_count);
    for (const topo_draft_device *device = draft->named; device && !draft->failed;
         device = device->next) {
        if (!device->entry->dropped)
            devices->device[devices->n_device++] =
                need(draft, topo_arena_printf(draft->arena, "%s%s", device->entry->host.name,
                                              device->suffix));
    }
    return (uint32_t)devices->n_device;
}

static void write_entries(topo_draft *draft, topo_assignment *out) {
    if (draft->device_count < draft->rank_count) {
        write_groups(draft, &out->kept, &out->n_kept);
        return;
    }
    if (!(out->devices = NEW(draft, Topod__V1__DeviceConfigurationProto, 1)))
        return;
    topod__v1__device_configuration_proto__init(out->devices);
    out->devices->name = draft->spec->devices ? draft->spec->devices->name : "default";
    out->devices->num_devices =
        (int32_t)(draft->named ? write_named(draft, out->devices)
                               : write_groups(draft, &out->hosts, &out->n_hosts));
}

/* An entry without ranks goes if its host is barred, or was dealt and so is a spare by joining. */
static void drop_idle_entries(topo_draft *draft) {
    topo_map barred = {0};
    draft->failed |= !topo_history_barred(&barred, &draft->record, draft->arena);
    bool dealt = topo_spec_is_dealt(draft->spec);
    for (topo_draft_entry *entry = draft->first; entry; entry = entry->next)
        entry->dropped |= !entry->ranks && (dealt || topo_hostmap_get(&barred, entry->host.name));
    topo_map_fini(&barred);
}

topo_assignment *topo_draft_finish(topo_draft *draft, topo_error *error) {
    topo_assignment *out = NEW(draft, topo_assignment, 1);
    if (!draft->failed) {
        *out = draft->record;
        drop_idle_entries(draft);
        write_entries(draft, out);
        if (draft->serial != draft->first_serial)
            draft->failed |=
                !topo_history_trim(out, draft->first_serial, &draft->by_name, draft->arena);
    }
    topo_draft_fini(draft);
    if (!draft->failed)
        return out;
    topo_fail_memory(error);
    return NULL;
}
