topology_test_deps = [topology_dep, cmocka_dep]
topology_specs = static_library('topology-specs', 'specs.c', dependencies: topology_test_deps)

topology_wrapped = []
foreach name : ['calloc', 'realloc', 'topo_arena_alloc', 'topo_arena_calloc', 'topo_arena_copy', 'topo_arena_strdup']
  topology_wrapped += '-Wl,--wrap=' + name
endforeach

foreach name : ['allocation', 'arrange', 'assign', 'groups', 'hosts', 'names', 'reshard', 'shards']
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    link_with: topology_specs,
    link_args: name == 'allocation' ? topology_wrapped : [],
    dependencies: topology_test_deps,
  )
  test('topology-' + name, program, suite: 'unit', timeout: 120)
endforeach
