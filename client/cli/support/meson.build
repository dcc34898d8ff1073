cli_support_deps = [client_dep, cmdline_dep]
cli_support_lib = static_library(
  'cli_support',
  'alloc.c',
  'warnings.c',
  dependencies: cli_support_deps,
)
cli_support_dep = declare_dependency(link_with: cli_support_lib, dependencies: cli_support_deps)
