subdir('progress')
subdir('core')

cli_launch_deps = [cli_steps_dep, cli_engines_dep, cli_framework_dep, jansson_dep]
cli_launch_lib = static_library(
  'cli_launch',
  'board.c',
  'check.c',
  'descendants.c',
  'devices.c',
  'engine.c',
  'environment.c',
  'failure.c',
  'folders.c',
  'keeper.c',
  'keeping.c',
  'launcher.c',
  'machine.c',
  'monitor.c',
  'peers.c',
  'port.c',
  'private_daemon.c',
  'process.c',
  'relay.c',
  'signals.c',
  'workers_end.c',
  'workers_start.c',
  cli_progress_sources,
  dependencies: cli_launch_deps,
)
cli_launch_dep = declare_dependency(link_with: cli_launch_lib, dependencies: cli_launch_deps)
