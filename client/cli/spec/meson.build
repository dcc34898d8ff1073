cli_spec_deps = [cli_formats_dep]
cli_spec_lib = static_library(
  'cli_spec',
  'candidates.c',
  'import.c',
  'layout_flags.c',
  'memory.c',
  'placement_flags.c',
  'search.c',
  'spec.c',
  'stage_flags.c',
  dependencies: cli_spec_deps,
)
cli_spec_dep = declare_dependency(link_with: cli_spec_lib, dependencies: cli_spec_deps)
