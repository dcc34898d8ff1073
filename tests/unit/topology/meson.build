topology_test_deps = [topology_dep, cmocka_dep]
topology_specs = static_library('topology-specs', 'specs.c', dependencies: topology_test_deps)

foreach name : ['groups', 'hosts', 'names', 'reshard', 'shards']
  test(
    'topology-' + name,
    executable('test_' + name, 'test_' + name + '.c', link_with: topology_specs, dependencies: topology_test_deps),
    suite: 'unit',
    timeout: 120,
  )
endforeach
