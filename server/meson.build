subdir('store')
subdir('access')

server_sources = []
server_deps = [base_dep, proto_dep, topology_dep, rpc_dep, store_dep, access_dep]
subdir('runtime')
subdir('jobs')
subdir('calls')
subdir('membership')
subdir('api')
subdir('http')
subdir('app')

server_lib = static_library('server', server_sources, dependencies: server_deps)
server_dep = declare_dependency(link_with: server_lib, dependencies: server_deps)

topod = executable('topod', 'main.c', dependencies: server_dep, install: true)
