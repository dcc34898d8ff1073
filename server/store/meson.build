store_deps = [base_dep, sqlite_dep, uv_dep]
store_lib = static_library(
  'store',
  files('database.c', 'folder.c', 'index.c', 'sqlite.c', 'store.c'),
  dependencies: store_deps,
)
store_dep = declare_dependency(link_with: store_lib, dependencies: store_deps)
