calls_deps = [access_dep, jobs_dep]
calls_lib = static_library(
  'calls',
  'calls.c',
  'dispatch.c',
  'handoff.c',
  'lookup.c',
  'query.c',
  'request.c',
  'routes.c',
  dependencies: calls_deps,
)
calls_dep = declare_dependency(link_with: calls_lib, dependencies: calls_deps)
