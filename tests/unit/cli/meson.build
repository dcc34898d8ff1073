foreach name : ['archive', 'decode', 'parse']
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [cli_commands_dep, cmocka_dep])
  test('cli-' + name, program, suite: 'unit')
endforeach
