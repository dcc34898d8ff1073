cli_framework_deps = [cli_codec_dep, topology_dep]
cli_framework_lib = static_library(
  'cli_framework',
  'command.c',
  'context.c',
  'help.c',
  'output.c',
  'parse.c',
  'print.c',
  'progress.c',
  'remote.c',
  'table.c',
  dependencies: cli_framework_deps,
)
cli_framework_dep = declare_dependency(link_with: cli_framework_lib, dependencies: cli_framework_deps)
