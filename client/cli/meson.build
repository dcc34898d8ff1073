# All of topoctl but main() is a library, for the tests and fuzz targets. Each folder adds to these.
cli_sources = files(
  'command.c',
  'context.c',
  'help.c',
  'nearest.c',
  'output.c',
  'parse.c',
  'print.c',
  'remote.c',
  'table.c',
)
cli_dependencies = [client_dep, rpc_dep, topology_dep, jansson_dep, openssl_dep, yaml_dep]

subdir('codec')
subdir('hosts')
subdir('jobs')
subdir('models')
subdir('operations')
subdir('queries')

cli_lib = static_library('cli', cli_sources, dependencies: cli_dependencies)
cli_dep = declare_dependency(link_with: cli_lib, dependencies: cli_dependencies)

topoctl = executable('topoctl', 'main.c', dependencies: cli_dep, install: true)
