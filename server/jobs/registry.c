#include "server/jobs/registry.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "server/jobs/records.h"
#include "server/jobs/registry_entry.h"

/* One revision being compiled in libuv's pool, and all who wait for it. */
typedef struct {
    topo_list link;
    srv_registry *registry;
    srv_revision *revision;
    topo_list loads;
    uv_work_t work;
    srv_snapshot *snapshot;
    topo_error error;
} compilation;

srv_registry *srv_registry_new(srv_jobs *jobs) {
    srv_registry *registry = calloc(1, sizeof *registry);
    if (registry) {
        registry->jobs = jobs;
        topo_list_init(&registry->compilations);
    }
    return registry;
}

void srv_entry_free(srv_entry *entry) {
    for (size_t i = 0; i < entry->job.revision_count; i++)
        srv_revision_unref(entry->job.revisions[i]);
    TOPO_MAP_FOREACH (stored, &entry->stored)
        srv_revision_unref(stored->value);
    topo_map_fini(&entry->stored);
    srv_compiled_fini(&entry->compiled);
    topo_arena_fini(&entry->head_arena);
    free(entry);
}

void srv_registry_free(srv_registry *registry) {
    if (!registry)
        return;
    TOPO_MAP_FOREACH (entry, &registry->entries)
        srv_entry_free(entry->value);
    topo_map_fini(&registry->entries);
    topo_map_fini(&registry->expected);
    free(registry);
}

const srv_job *srv_registry_find_name(const srv_registry *registry, const char *name) {
    const srv_entry *entry = topo_map_gets(&registry->entries, name);
    return entry && entry->job.head ? &entry->job : NULL;
}

const srv_job *srv_registry_find(const srv_registry *registry, const char *name) {
    const srv_job *job = srv_registry_find_name(registry, name);
    return job && job->revision_count ? job : NULL;
}

static bool stands_for_others(const srv_job *job) {
    return strcmp(job->name, SRV_OTHER_NAMES) == 0;
}

bool srv_job_is_deleted(const srv_job *job) {
    return job->head && !job->revision_count && !stands_for_others(job);
}

srv_job_counts srv_registry_count(const srv_registry *registry) {
    return registry->counts;
}

static int by_name(const void *a, const void *b) {
    const srv_job *first = *(const srv_job *const *)a, *second = *(const srv_job *const *)b;
    int order = stands_for_others(first) - stands_for_others(second);
    return order ? order : strcmp(first->name, second->name);
}

const srv_job **srv_registry_list(const srv_registry *registry, bool deleted_too, topo_arena *arena,
                                  size_t *count) {
    const srv_job **jobs = TOPO_ARENA_NEW(arena, const srv_job *, registry->entries.count);
    *count = 0;
    if (!jobs)
        return NULL;
    TOPO_MAP_FOREACH (each, &registry->entries) {
        const srv_job *job = &((const srv_entry *)each->value)->job;
        if (job->revision_count || (deleted_too && job->head))
            jobs[(*count)++] = job;
    }
    qsort(jobs, *count, sizeof *jobs, by_name);
    return jobs;
}

static srv_revision *newest_of(const srv_job *job) {
    return job->revision_count ? job->revisions[job->revision_count - 1] : NULL;
}

static srv_revision *numbered(const srv_job *job, uint64_t number) {
    for (size_t i = job->revision_count; i--;)
        if (job->revisions[i]->number == number)
            return job->revisions[i];
    return NULL;
}

static bool keeps(const srv_entry *entry, const srv_revision *revision) {
    return numbered(&entry->job, revision->number) == revision;
}

srv_revision *srv_registry_revision(const srv_registry *registry, const char *name, uint64_t number,
                                    topo_error *error) {
    const srv_job *job = srv_registry_find(registry, name);
    if (!job) {
        topo_error_set(error, TOPO_NOT_FOUND,
                       "there is no job \"%s\"; `topoctl list` shows the jobs", name);
        return NULL;
    }
    srv_revision *revision = number ? numbered(job, number) : newest_of(job);
    if (!revision)
        topo_error_set(error, TOPO_NOT_FOUND,
                       "job %s has no revision %" PRIu64 "; the oldest kept is %" PRIu64
                       " and the newest is %" PRIu64,
                       name, number, job->revisions[0]->number, newest_of(job)->number);
    return revision;
}

srv_revision *srv_job_made_by(const srv_job *job, const char *request_id) {
    for (size_t i = 0; request_id && *request_id && i < job->revision_count; i++)
        if (strcmp(job->revisions[i]->record->request_id, request_id) == 0)
            return job->revisions[i];
    return NULL;
}

srv_snapshot *srv_registry_newest(const srv_registry *registry, const char *name) {
    const srv_entry *entry = topo_map_gets(&registry->entries, name);
    return entry ? entry->compiled.newest : NULL;
}

void srv_registry_expect(srv_registry *registry, srv_snapshot *snapshot) {
    if (!topo_map_puts(&registry->expected, snapshot->name, snapshot))
        topo_log(TOPO_LOG_DEBUG, "out of memory, so job %s will be compiled twice", snapshot->name);
}

void srv_registry_withdraw(srv_registry *registry, srv_snapshot *snapshot) {
    topo_map_removes(&registry->expected, snapshot->name);
}

/* Keeps a new snapshot, unless its revision went while it was being compiled. */
static void adopt(srv_registry *registry, srv_snapshot *snapshot) {
    srv_entry *entry = topo_map_gets(&registry->entries, snapshot->name);
    if (!entry || !keeps(entry, snapshot->revision))
        return;
    bool newest = snapshot->revision == newest_of(&entry->job);
    srv_compiled_add(&entry->compiled, snapshot, newest);
    srv_view *view = srv_view_new(entry->name);
    if (view)
        srv_view_publish(view, registry->jobs, &entry->compiled);
    if (newest)
        registry->jobs->hooks.changed(registry->jobs->hooks.arg, entry->name);
}

static void compile_in_pool(uv_work_t *work) {
    compilation *self = TOPO_CONTAINER_OF(work, compilation, work);
    self->snapshot = srv_snapshot_compile(self->revision, &self->error);
}

static void on_compiled(uv_work_t *work, int status) {
    (void)status;
    compilation *self = TOPO_CONTAINER_OF(work, compilation, work);
    topo_list_remove(&self->link);
    if (self->snapshot)
        adopt(self->registry, self->snapshot);
    else
        topo_log(TOPO_LOG_ERROR, "%s", self->error.message);
    for (topo_list *link; (link = topo_list_pop(&self->loads));) {
        srv_load *load = TOPO_CONTAINER_OF(link, srv_load, link);
        load->loaded(load, self->snapshot, self->snapshot ? NULL : &self->error);
    }
    srv_snapshot_unref(self->snapshot);
    srv_revision_unref(self->revision);
    free(self);
}

/* The compilation of `revision`, started if there is none. NULL without memory. */
static compilation *compile(srv_registry *registry, srv_revision *revision) {
    TOPO_LIST_FOREACH (link, &registry->compilations)
        if (TOPO_CONTAINER_OF(link, compilation, link)->revision == revision)
            return TOPO_CONTAINER_OF(link, compilation, link);
    compilation *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->registry = registry;
    self->revision = srv_revision_ref(revision);
    topo_list_init(&self->loads);
    topo_list_append(&registry->compilations, &self->link);
    uv_queue_work(&registry->jobs->runtime->uv, &self->work, compile_in_pool, on_compiled);
    return self;
}

void srv_registry_load(srv_registry *registry, srv_load *load, const char *name, uint64_t number,
                       srv_loaded_fn loaded) {
    topo_error error;
    srv_revision *revision = srv_registry_revision(registry, name, number, &error);
    if (!revision) {
        loaded(load, NULL, &error);
        return;
    }
    const srv_entry *entry = topo_map_gets(&registry->entries, name);
    srv_snapshot *snapshot = srv_compiled_find(&entry->compiled, revision->number);
    if (snapshot) {
        loaded(load, snapshot, NULL);
        return;
    }
    compilation *pending = compile(registry, revision);
    if (!pending) {
        topo_fail_memory(&error);
        loaded(load, NULL, &error);
        return;
    }
    load->loaded = loaded;
    topo_list_append(&pending->loads, &load->link);
}

static void keep_if_current(srv_entry *entry, srv_snapshot *snapshot) {
    if (snapshot && keeps(entry, snapshot->revision))
        srv_compiled_add(&entry->compiled, snapshot, snapshot->revision == newest_of(&entry->job));
}

void srv_entry_changed(srv_registry *registry, srv_entry *entry, srv_view *view) {
    srv_compiled before = entry->compiled;
    entry->compiled = (srv_compiled){0};
    for (size_t i = SRV_VIEW_OLDER; i--;)
        keep_if_current(entry, before.older[i]);
    keep_if_current(entry, before.newest);
    keep_if_current(entry, topo_map_gets(&registry->expected, entry->name));
    srv_compiled_fini(&before);
    srv_view_publish(view, registry->jobs, &entry->compiled);

    srv_revision *newest = newest_of(&entry->job);
    if (!newest || entry->compiled.newest)
        registry->jobs->hooks.changed(registry->jobs->hooks.arg, entry->name);
    else
        compile(registry, newest); /* without memory, the first query has it compiled */
}
