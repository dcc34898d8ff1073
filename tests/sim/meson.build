sim_deps = [cli_steps_dep, members_dep]
sim_lib = static_library(
  'sim',
  'daemon.c',
  'machine.c',
  'network.c',
  'rules.c',
  'scenario.c',
  'sim.c',
  'store.c',
  dependencies: sim_deps,
)
sim_dep = declare_dependency(link_with: sim_lib, dependencies: sim_deps)

simulate = executable('simulate', 'main.c', dependencies: sim_dep)
seeds = get_option('b_sanitize') == 'none' ? '5000' : '500'
test('simulation', simulate, args: ['1', seeds], suite: 'unit', timeout: 120)
test('simulation-storms', simulate, args: ['1000000001', seeds], suite: 'unit', timeout: 120)

foreach name : ['stories', 'races']
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [sim_dep, cmocka_dep])
  test('membership-' + name, program, suite: 'unit', timeout: 120)
endforeach
