/* The inside of the registry, which registry.c reads and registry_feed.c writes. */
#pragma once

#include "server/jobs/registry.h"
#include "server/jobs/view.h"

typedef struct {
    srv_job job;           /* `head` is NULL until one has come */
    topo_arena head_arena; /* holds `head` and `revisions` */
    topo_map stored;       /* number -> srv_revision, those that no head lists too */
    srv_compiled compiled;
    uint64_t seen_in; /* the last resync that had it */
    char name[];
} srv_entry;

struct srv_registry {
    srv_jobs *jobs;
    topo_map entries;       /* name -> srv_entry */
    topo_map expected;      /* name -> srv_snapshot */
    topo_list compilations; /* those under way */
    srv_job_counts counts;
    uint64_t resyncs;
};

void srv_entry_free(srv_entry *entry);

/* The entry has another head. Publishes `view`, which it takes, and sees to the newest snapshot. */
void srv_entry_changed(srv_registry *registry, srv_entry *entry, srv_view *view);
