hang_test_deps = [hang_dep, cmocka_dep]
hang_cluster = static_library('hang-cluster', 'cluster.c', link_with: topology_specs, dependencies: hang_test_deps)

program = executable(
  'test_verdict',
  'test_verdict.c',
  link_with: hang_cluster,
  link_args: ['-Wl,--wrap=calloc', '-Wl,--wrap=realloc'],
  dependencies: hang_test_deps,
)
test('hang-verdict', program, suite: 'unit', timeout: 120)

program = executable('test_tracker', 'test_tracker.c', link_with: topology_specs, dependencies: [cli_launch_dep, cmocka_dep])
test('hang-tracker', program, suite: 'unit', timeout: 120)
