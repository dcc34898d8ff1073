# The generic layer, client.h. topoctl links it statically; libtopod hides it.
client_lib = static_library(
  'client',
  files('call.c', 'follow.c', 'handle.c', 'channel.c', 'message.c', 'progress.c', 'proxy.c', 'settings.c', 'stream.c'),
  dependencies: [proto_dep, rpc_dep],
)
client_dep = declare_dependency(link_with: client_lib, dependencies: [proto_dep, rpc_dep])

# topod.h's functions. The tests link them statically, to reach the tables.
api_lib = static_library(
  'api',
  files('api/call.c', 'api/convert.c', 'api/hosts.c', 'api/jobs.c', 'api/queries.c', 'api/types.c'),
  dependencies: client_dep,
)

# The soname changes only if a program built against an older topod.h would break.
libtopod = shared_library(
  'topod',
  link_whole: api_lib,
  dependencies: client_dep,
  link_args: ['-Wl,--version-script=' + meson.current_source_dir() / 'libtopod.map', '-Wl,--as-needed'],
  link_depends: 'libtopod.map',
  version: meson.project_version(),
  soversion: '0',
  install: true,
)
libtopod_dep = declare_dependency(link_with: libtopod, include_directories: include_directories('.'))

install_headers('topod.h')
import('pkgconfig').generate(
  name: 'topod',
  description: 'Client of topod, the topology service of an ML cluster',
  libraries: ['-L${libdir}', '-ltopod'],
)
