server_sources += files(
  'admin.c',
  'backup.c',
  'health.c',
  'listing.c',
  'membership_service.c',
  'rank_reply.c',
  'reflection.c',
  'restore.c',
  'schemas.c',
  'topology_service.c',
)

embed = find_program('embed.sh')
schema_set = custom_target(
  input: served_protos,
  output: 'schema_set',
  command: [protoc, '-I', proto_root, '--include_imports', '--include_source_info', '-o', '@OUTPUT@', served_protos],
)
server_sources += custom_target(input: schema_set, output: 'schema_set.h', command: [embed, '@INPUT@'], capture: true)
