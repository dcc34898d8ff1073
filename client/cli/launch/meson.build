cli_launch_deps = [cli_framework_dep]
cli_launch_lib = static_library(
  'cli_launch',
  'board.c',
  'descendants.c',
  'environment.c',
  'keeper.c',
  'launcher.c',
  'machine.c',
  'port.c',
  'steps.c',
  dependencies: cli_launch_deps,
)
cli_launch_dep = declare_dependency(link_with: cli_launch_lib, dependencies: cli_launch_deps)
