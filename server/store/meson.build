store_deps = [base_dep, proto_dep, rpc_dep, sqlite_dep, uv_dep]
store_lib = static_library(
  'store',
  files('database.c', 'folder.c', 'index.c', 'sqlite.c', 'store.c'),
  files(
    'etcd/etcd.c',
    'etcd/follower.c',
    'etcd/layout.c',
    'etcd/channel.c',
    'etcd/mirror.c',
    'etcd/prober.c',
    'etcd/txn.c',
    'etcd/url.c',
    'etcd/writer.c',
  ),
  dependencies: store_deps,
)
store_dep = declare_dependency(link_with: store_lib, dependencies: store_deps)
