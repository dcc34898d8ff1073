hang_lib = static_library('hang', 'finding.c', 'hang.c', 'mismatch.c', 'straggler.c', 'waits.c', dependencies: topology_dep)
hang_dep = declare_dependency(link_with: hang_lib, dependencies: topology_dep)
