rpc_dep = declare_dependency(dependencies: [base_dep, protobuf_c_dep, nghttp2_dep, openssl_dep, uv_dep])
