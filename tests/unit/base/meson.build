foreach name : ['file', 'mailbox', 'map', 'memory', 'stderr', 'text']
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [base_dep, cmocka_dep, uv_dep])
  test('base-' + name, program, suite: 'unit')
endforeach
