# The generic layer, client.h. topoctl links it statically; libtopod hides it.
client_lib = static_library(
  'client',
  files('call.c', 'follow.c', 'handle.c', 'link.c', 'message.c', 'settings.c', 'stream.c'),
  dependencies: [proto_dep, rpc_dep],
)
client_dep = declare_dependency(link_with: client_lib, dependencies: [proto_dep, rpc_dep])
