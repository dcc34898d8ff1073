cli_steps_deps = [cli_support_dep]
cli_steps_lib = static_library(
  'cli_steps',
  'cutoff.c',
  'neighbours.c',
  'steps.c',
  'task.c',
  'waiting.c',
  dependencies: cli_steps_deps,
)
cli_steps_dep = declare_dependency(link_with: cli_steps_lib, dependencies: cli_steps_deps)
