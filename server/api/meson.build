schema_set = custom_target(
  input: served_protos,
  output: 'schema_set',
  command: [protoc, '-I', proto_root, '--include_imports', '--include_source_info', '-o', '@OUTPUT@', served_protos],
)
schema_header = custom_target(input: schema_set, output: 'schema_set.h', command: [embed, '@INPUT@'], capture: true)

services_deps = [calls_dep, membership_dep]
services_lib = static_library(
  'api',
  'admin.c',
  'api.c',
  'backup.c',
  'health.c',
  'listing.c',
  'membership_service.c',
  'rank_reply.c',
  'reflection.c',
  'restore.c',
  'schemas.c',
  'topology_service.c',
  schema_header,
  dependencies: services_deps,
)
services_dep = declare_dependency(link_with: services_lib, dependencies: services_deps)
