#include "server/membership/seating.h"

#include <stdlib.h>

#include "server/membership/names.h"
#include "topology/hostlist.h"
#include "topology/hostname.h"

struct srv_place {
    srv_place *next;
    size_t index;
    srv_candidate host; /* its `devices` are the place's */
    uint32_t ranks;
    srv_named_device *named, **named_end;
    bool dropped;
};

struct srv_named_device {
    srv_place *place;
    const char *suffix;                 /* "/3" */
    srv_named_device *next, *next_here; /* in the job, and at the same place */
};

static void *need(srv_seating *seating, void *allocation) {
    seating->failed |= !allocation;
    return allocation;
}

#define NEW(seating, type, count)                                                                  \
    ((type *)need(seating, TOPO_ARENA_NEW((seating)->arena, type, count)))

static void file_by_name(srv_seating *seating, srv_place *place) {
    seating->failed |= !srv_names_put(&seating->by_name, place->host.name, place, seating->arena);
}

static void add_devices(srv_seating *seating, srv_place *place, uint32_t count) {
    if (seating->device_count < seating->rank_count)
        place->ranks += TOPO_MIN(count, seating->rank_count - seating->device_count);
    place->host.devices += count;
    seating->device_count += count;
}

static srv_place *add_place(srv_seating *seating, srv_candidate host) {
    srv_place *place = NEW(seating, srv_place, 1);
    if (!place || !need(seating, (void *)host.name))
        return NULL;
    *place = (srv_place){.index = seating->place_count++, .host = host, .named_end = &place->named};
    place->host.devices = 0;
    add_devices(seating, place, host.devices);
    file_by_name(seating, place);
    *seating->end = place;
    seating->end = &place->next;
    return place;
}

/* ---- From a record. Hosts that have a place already are passed over. ---- */

static void load_groups(srv_seating *seating, Topod__V1__HostGroup *const *groups, size_t count) {
    for (size_t i = 0; i < count && !seating->failed; i++) {
        topo_hostlist list;
        if (!topo_hostlist_parse(&list, groups[i]->names, seating->arena, NULL)) {
            seating->failed = true;
            return;
        }
        for (uint32_t j = 0; j < list.count; j++) {
            char name[TOPO_MAX_HOST_NAME + 1];
            size_t size = topo_hostlist_name(&list, j, name);
            if (srv_names_get(&seating->by_name, name) ||
                srv_names_get(&seating->passed_over, name))
                continue;
            add_place(seating, (srv_candidate){topo_arena_copy(seating->arena, name, size),
                                               groups[i]->devices_per_host, groups[i]->location,
                                               groups[i]->n_location});
        }
    }
}

static void load_named(srv_seating *seating, char *const *names, size_t count) {
    size_t known = seating->place_count;
    for (size_t i = 0; i < count && !seating->failed; i++) {
        const char *suffix = strchrnul(names[i], '/');
        const char *host =
            need(seating, topo_arena_copy(seating->arena, names[i], (size_t)(suffix - names[i])));
        if (!host || srv_names_get(&seating->passed_over, host))
            continue;
        srv_place *place = srv_names_get(&seating->by_name, host);
        if (!place && !(place = add_place(seating, (srv_candidate){.name = host})))
            return;
        srv_named_device *device = place->index < known ? NULL : NEW(seating, srv_named_device, 1);
        if (!device)
            continue;
        add_devices(seating, place, 1);
        *device = (srv_named_device){.place = place, .suffix = suffix};
        *place->named_end = *seating->named_end = device;
        place->named_end = &device->next_here;
        seating->named_end = &device->next;
    }
}

static void load_list(srv_seating *seating, const Topod__V1__DeviceConfigurationProto *devices,
                      Topod__V1__HostGroup *const *groups, size_t group_count) {
    if (group_count)
        load_groups(seating, groups, group_count);
    else if (devices && devices->n_device && strchr(devices->device[0], '/'))
        load_named(seating, devices->device, devices->n_device);
}

/* Starts with the history of `assignment`, and no places. */
static void start(srv_seating *seating, const Topod__V1__JobSpec *spec,
                  const srv_assignment *assignment, uint32_t rank_count, topo_arena *arena) {
    *seating = (srv_seating){
        .arena = arena,
        .spec = spec,
        .rank_count = rank_count,
        .end = &seating->first,
        .named_end = &seating->named,
    };
    if (assignment) {
        seating->replacements = assignment->replacements;
        seating->replacement_count = seating->replacement_room = assignment->n_replacements;
    }
}

static void end(srv_seating *seating) {
    topo_map_fini(&seating->by_name);
}

bool srv_spec_is_dealt(const Topod__V1__JobSpec *spec) {
    return !spec->n_hosts && !(spec->devices && spec->devices->n_device);
}

void srv_seating_init(srv_seating *seating, const Topod__V1__JobSpec *spec,
                      const srv_assignment *assignment, uint32_t rank_count, topo_arena *arena) {
    start(seating, spec, assignment, rank_count, arena);
    if (assignment && (assignment->devices || assignment->n_hosts))
        load_list(seating, assignment->devices, assignment->hosts, assignment->n_hosts);
    else if (assignment && assignment->n_kept)
        load_groups(seating, assignment->kept, assignment->n_kept);
    else
        load_list(seating, spec->devices, spec->hosts, spec->n_hosts);
}

/* ---- Changes ---- */

/* A host with no location, or with a shorter one, comes after those that have more to say. */
static int compare_candidates(const void *left, const void *right) {
    const srv_candidate *a = left, *b = right;
    for (size_t i = 0; i < a->location_count && i < b->location_count; i++) {
        int order = topo_natural_compare(a->location[i], b->location[i]);
        if (order)
            return order;
    }
    if (a->location_count != b->location_count)
        return a->location_count > b->location_count ? -1 : 1;
    return topo_natural_compare(a->name, b->name);
}

void srv_seating_deal(srv_seating *seating, srv_candidate *hosts, size_t count) {
    qsort(hosts, count, sizeof *hosts, compare_candidates);
    for (size_t i = 0; i < count && seating->device_count < seating->rank_count; i++) {
        if (srv_names_get(&seating->by_name, hosts[i].name))
            continue;
        srv_candidate host = hosts[i];
        host.devices = TOPO_MIN(TOPO_MAX(host.devices, 1), TOPO_MAX_RANKS - seating->device_count);
        add_place(seating, host);
    }
}

/* Seats `host` at `place`, which keeps no more devices than the host has. */
static void sit(srv_seating *seating, srv_place *place, srv_candidate host) {
    if (!host.devices || host.devices > place->host.devices)
        host.devices = place->host.devices;
    place->host = host;
    file_by_name(seating, place);
}

static void swap_suffixes(srv_named_device *a, srv_named_device *b) {
    for (; a && b; a = a->next_here, b = b->next_here) {
        const char *suffix = a->suffix;
        a->suffix = b->suffix;
        b->suffix = suffix;
    }
}

/* Where `host` has a place too, the two hosts swap. A list that has `host` first has been brought
 * up to date by its author, and is left alone. */
static void move(srv_seating *seating, const char *old_host, srv_candidate host) {
    srv_place *place = srv_names_get(&seating->by_name, old_host);
    srv_place *other = srv_names_get(&seating->by_name, host.name);
    if (!place || (other && (other->index <= place->index || other->host.devices < place->ranks)))
        return;
    srv_candidate leaving = place->host;
    srv_names_remove(&seating->by_name, old_host);
    if (other) {
        if (other->host.devices >= place->host.devices)
            swap_suffixes(place->named, other->named);
        host = other->host;
        leaving.devices = 0;
        sit(seating, other, leaving);
    }
    sit(seating, place, host);
}

void srv_seating_replace(srv_seating *seating, const char *old_host, const srv_candidate *host) {
    if (seating->replacement_count == seating->replacement_room) {
        size_t room = 2 * seating->replacement_room + 1;
        srv_replacement **grown = NEW(seating, srv_replacement *, room);
        if (!grown)
            return;
        for (size_t i = 0; i < seating->replacement_count; i++)
            grown[i] = seating->replacements[i];
        seating->replacements = grown;
        seating->replacement_room = room;
    }
    srv_replacement *replacement = NEW(seating, srv_replacement, 1);
    if (!replacement)
        return;
    topod__store__v1__assignment__replacement__init(replacement);
    replacement->old_host = (char *)old_host;
    replacement->new_host = (char *)host->name;
    seating->replacements[seating->replacement_count++] = replacement;
    move(seating, old_host, *host);
}

/* ---- Back to a record ---- */

static bool same_texts(char *const *a, size_t a_count, char *const *b, size_t b_count) {
    for (size_t i = 0; i < a_count && i < b_count; i++) {
        if (strcmp(a[i], b[i]) != 0)
            return false;
    }
    return a_count == b_count;
}

static bool alike(const srv_candidate *a, const srv_candidate *b) {
    return a->devices == b->devices &&
           same_texts(a->location, a->location_count, b->location, b->location_count);
}

static Topod__V1__HostGroup *write_group(srv_seating *seating, const srv_candidate *like,
                                         const char **names, size_t count) {
    Topod__V1__HostGroup *group = NEW(seating, Topod__V1__HostGroup, 1);
    if (!group)
        return NULL;
    topo_buf list = {0};
    topo_hostlist_compress(&list, names, count);
    topod__v1__host_group__init(group);
    group->names = need(seating, list.failed ? NULL : topo_arena_strdup(seating->arena, list.data));
    group->devices_per_host = like->devices;
    group->location = (char **)like->location;
    group->n_location = like->location_count;
    topo_buf_fini(&list);
    return group;
}

/* Returns the number of devices. */
static uint32_t write_groups(srv_seating *seating, Topod__V1__HostGroup ***groups, size_t *count) {
    const char **names = NEW(seating, const char *, seating->place_count);
    *groups = NEW(seating, Topod__V1__HostGroup *, seating->place_count);
    uint32_t devices = 0;
    for (const srv_place *place = seating->first; place && !seating->failed;) {
        const srv_candidate *like = &place->host;
        uint32_t size = 0;
        for (; place && (place->dropped || alike(&place->host, like)); place = place->next) {
            if (!place->dropped)
                names[size++] = place->host.name;
        }
        if (size)
            (*groups)[(*count)++] = write_group(seating, like, names, size);
        devices += size * like->devices;
    }
    return devices;
}

static uint32_t write_named(srv_seating *seating, Topod__V1__DeviceConfigurationProto *devices) {
    devices->device = NEW(seating, char *, seating->device_count);
    for (const srv_named_device *device = seating->named; device && !seating->failed;
         device = device->next) {
        if (!device->place->dropped)
            devices->device[devices->n_device++] =
                need(seating, topo_arena_printf(seating->arena, "%s%s", device->place->host.name,
                                                device->suffix));
    }
    return (uint32_t)devices->n_device;
}

static void write_places(srv_seating *seating, srv_assignment *out) {
    if (seating->device_count < seating->rank_count) {
        write_groups(seating, &out->kept, &out->n_kept);
        return;
    }
    if (!(out->devices = NEW(seating, Topod__V1__DeviceConfigurationProto, 1)))
        return;
    topod__v1__device_configuration_proto__init(out->devices);
    out->devices->name = seating->spec->devices ? seating->spec->devices->name : "default";
    out->devices->num_devices =
        (int32_t)(seating->named ? write_named(seating, out->devices)
                                 : write_groups(seating, &out->hosts, &out->n_hosts));
}

/* A place without ranks goes if its host is refused, or was dealt and so is a spare by joining. */
static void drop_idle_places(srv_seating *seating, const srv_assignment *history) {
    topo_map barred = {0};
    seating->failed |= !srv_names_of_barred(&barred, history, seating->arena);
    bool dealt = srv_spec_is_dealt(seating->spec);
    for (srv_place *place = seating->first; place; place = place->next)
        place->dropped = !place->ranks && (dealt || srv_names_get(&barred, place->host.name));
    topo_map_fini(&barred);
}

srv_assignment *srv_seating_finish(srv_seating *seating, topo_error *error) {
    srv_assignment *out = NEW(seating, srv_assignment, 1);
    if (out) {
        topod__store__v1__assignment__init(out);
        out->replacements = seating->replacements;
        out->n_replacements = seating->replacement_count;
        drop_idle_places(seating, out);
        write_places(seating, out);
    }
    end(seating);
    if (!seating->failed)
        return out;
    topo_fail_memory(error);
    return NULL;
}

/* ---- From one revision to the next ---- */

/* Whether the list of `spec` is that of `old_spec`, with perhaps more at its end. */
static bool extends(const Topod__V1__JobSpec *old_spec, const Topod__V1__JobSpec *spec,
                    bool *failed) {
    if (srv_spec_is_dealt(old_spec) || srv_spec_is_dealt(spec))
        return srv_spec_is_dealt(old_spec) && srv_spec_is_dealt(spec);
    if (!old_spec->n_hosts || !spec->n_hosts) {
        if (old_spec->n_hosts || spec->n_hosts)
            return false;
        size_t count = old_spec->devices->n_device;
        return same_texts(old_spec->devices->device, count, spec->devices->device,
                          TOPO_MIN(count, spec->devices->n_device));
    }
    topo_arena arena = {0};
    srv_seating before, after;
    srv_seating_init(&before, old_spec, NULL, 0, &arena);
    srv_seating_init(&after, spec, NULL, 0, &arena);
    const srv_place *a = before.first, *b = after.first;
    for (; a && b && strcmp(a->host.name, b->host.name) == 0 && alike(&a->host, &b->host);
         b = b->next)
        a = a->next;
    *failed = before.failed || after.failed;
    end(&before);
    end(&after);
    topo_arena_fini(&arena);
    return !a;
}

/* Adds the spec's hosts that have no place. Those that were replaced come last, if at all. */
static void top_up(srv_seating *seating, const srv_assignment *history) {
    const Topod__V1__JobSpec *spec = seating->spec;
    seating->failed |= !srv_names_of_barred(&seating->passed_over, history, seating->arena);
    load_list(seating, spec->devices, spec->hosts, spec->n_hosts);
    topo_map_fini(&seating->passed_over);
    if (seating->device_count < seating->rank_count)
        load_list(seating, spec->devices, spec->hosts, spec->n_hosts);
}

static bool seats_a_barred_host(srv_seating *seating, const srv_assignment *history) {
    topo_map barred = {0};
    seating->failed |= !srv_names_of_barred(&barred, history, seating->arena);
    const srv_place *place = seating->first;
    while (place && !srv_names_get(&barred, place->host.name))
        place = place->next;
    topo_map_fini(&barred);
    return place != NULL;
}

/* Starts from the spec's own list and, if that still has a replaced host, replaces again. */
static void replay(srv_seating *seating, const Topod__V1__JobSpec *spec,
                   const srv_assignment *history, uint32_t rank_count, topo_arena *arena) {
    start(seating, spec, history, rank_count, arena);
    load_list(seating, spec->devices, spec->hosts, spec->n_hosts);
    if (!seats_a_barred_host(seating, history))
        return;
    for (size_t i = 0; i < history->n_replacements; i++)
        move(seating, history->replacements[i]->old_host,
             (srv_candidate){.name = history->replacements[i]->new_host});
}

bool srv_assignment_carry(const Topod__V1__JobSpec *old_spec, const srv_assignment *old_assignment,
                          const Topod__V1__JobSpec *spec, uint32_t rank_count, topo_arena *arena,
                          srv_assignment **out, topo_error *error) {
    *out = NULL;
    if (!old_assignment)
        return true;
    srv_seating seating;
    bool failed = false, keep = extends(old_spec, spec, &failed);
    if (failed)
        return topo_fail_memory(error);
    if (keep) {

        srv_seating_init(&seating, spec, old_assignment, rank_count, arena);
        top_up(&seating, old_assignment);
        /* A list can still be short, where a host took a place smaller than itself. */
        keep = seating.failed || seating.device_count >= rank_count || srv_spec_is_dealt(spec);
        if (!keep)
            end(&seating);
    }
    if (!keep) {
        if (!old_assignment->n_replacements)
            return true;
        replay(&seating, spec, old_assignment, rank_count, arena);
    }
    return (*out = srv_seating_finish(&seating, error)) != NULL;
}
