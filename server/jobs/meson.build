jobs_deps = [access_dep, proto_dep, runtime_dep, store_dep, topology_dep]
jobs_lib = static_library(
  'jobs',
  'archive.c',
  'change.c',
  'draft.c',
  'jobs.c',
  'names.c',
  'records.c',
  'registry.c',
  'registry_feed.c',
  'snapshot.c',
  'storage.c',
  'transaction.c',
  'view.c',
  dependencies: jobs_deps,
)
jobs_dep = declare_dependency(link_with: jobs_lib, dependencies: jobs_deps)
