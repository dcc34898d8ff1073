foreach name : ['convert', 'settings']
  program = executable('test_' + name, 'test_@0@.c'.format(name), link_with: api_lib, dependencies: [client_dep, cmocka_dep])
  test('lib-' + name, program, suite: 'unit')
endforeach

# These need a daemon, so tests/e2e/test_libtopod.py runs them.
executable(
  'live',
  'live.c',
  'live_calls.c',
  'live_faults.c',
  'live_hosts.c',
  include_directories: root_include,
  dependencies: [libtopod_dep, cmocka_dep, threads_dep],
)
executable(
  'live_allocation',
  'live_allocation.c',
  link_with: api_lib,
  link_args: '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc',
  dependencies: [client_dep, cmocka_dep],
)
