foreach name : ['cpus', 'fair_queue', 'rank_reply']
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [server_dep, cmocka_dep])
  test('server-' + name, program, suite: 'unit')
endforeach
