# The generic layer, client.h. topoctl links it statically; libtopod hides it.
client_dep = declare_dependency(dependencies: [base_dep, proto_dep])
