test('server-cpus', executable('test_cpus', 'test_cpus.c', dependencies: [server_dep, cmocka_dep]), suite: 'unit')
