rpc_dependencies = [base_dep, protobuf_c_dep, nghttp2_dep, openssl_dep, uv_dep]
rpc_lib = static_library(
  'rpc',
  files(
    'address.c',
    'decode.c',
    'encode.c',
    'resolve.c',
  ),
  dependencies: rpc_dependencies,
)
rpc_dep = declare_dependency(link_with: rpc_lib, dependencies: rpc_dependencies)
