cmocka_dep = dependency('cmocka')

foreach part : ['base', 'topology', 'rpc', 'store', 'server', 'membership', 'ops', 'lib', 'cli', 'models']
  subdir('unit' / part)
endforeach
subdir('fuzz')
subdir('bench')
subdir('starve')
