subdir('store')

server_sources = []
server_deps = [base_dep, proto_dep, topology_dep, rpc_dep, store_dep]
subdir('membership')
subdir('ops')
subdir('queries')
