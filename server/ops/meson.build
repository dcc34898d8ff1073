# These need nothing of the server, so tests and fuzz targets link them alone.
ops_lib = static_library(
  'ops',
  files('access.c', 'access_file.c', 'metrics.c', 'notify.c'),
  dependencies: [base_dep, openssl_dep],
)
ops_dep = declare_dependency(link_with: ops_lib, dependencies: [base_dep, openssl_dep])
server_deps += ops_dep
