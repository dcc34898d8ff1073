app_deps = [cmdline_dep, services_dep, http_dep]
app_lib = static_library(
  'app',
  'daemon.c',
  'notify.c',
  'options.c',
  'reload.c',
  'security.c',
  'startup.c',
  dependencies: app_deps,
)
server_dep = declare_dependency(link_with: app_lib, dependencies: app_deps)
