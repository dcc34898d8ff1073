runtime_deps = [base_dep, rpc_dep]
runtime_lib = static_library(
  'runtime',
  'broadcast.c',
  'cpus.c',
  'fair_queue.c',
  'listener.c',
  'metrics.c',
  'pool.c',
  'runtime.c',
  dependencies: runtime_deps,
)
runtime_dep = declare_dependency(link_with: runtime_lib, dependencies: runtime_deps)
