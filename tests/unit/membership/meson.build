membership_test_deps = [roster_dep, cmocka_dep]
membership_stage = static_library('membership-stage', 'stage.c', dependencies: membership_test_deps)

foreach name : ['memory', 'roster', 'run', 'seating']
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    link_with: membership_stage,
    dependencies: membership_test_deps,
  )
  test('membership-' + name, program, suite: 'unit', timeout: 120)
endforeach
