foreach name : ['access', 'metrics']
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [server_dep, cmocka_dep])
  test('ops-' + name, program, suite: 'unit')
endforeach
