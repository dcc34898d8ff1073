subdir('store')

embed = find_program('embed.sh')

schema_set = custom_target(
  input: served_protos,
  output: 'schema_set',
  command: [protoc, '-I', proto_root, '--include_imports', '--include_source_info', '-o', '@OUTPUT@', served_protos],
)

server_sources = files(
  'admin.c',
  'archive.c',
  'audit.c',
  'backup.c',
  'change.c',
  'core.c',
  'cpus.c',
  'dispatch.c',
  'draft.c',
  'errand.c',
  'health.c',
  'listener.c',
  'listing.c',
  'loop.c',
  'options.c',
  'pool.c',
  'query.c',
  'records.c',
  'reflection.c',
  'registry.c',
  'registry_feed.c',
  'request.c',
  'restore.c',
  'routes.c',
  'schemas.c',
  'search.c',
  'security.c',
  'snapshot.c',
  'startup.c',
  'sync.c',
  'transaction.c',
  'view.c',
)
server_sources += custom_target(input: schema_set, output: 'schema_set.h', command: [embed, '@INPUT@'], capture: true)
server_deps = [base_dep, proto_dep, topology_dep, rpc_dep, store_dep]
subdir('membership')
subdir('ops')
subdir('queries')

server_lib = static_library('server', server_sources, dependencies: server_deps)
server_dep = declare_dependency(link_with: server_lib, dependencies: server_deps)

topod = executable('topod', 'main.c', dependencies: server_dep, install: true)
