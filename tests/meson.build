# `meson test` runs the unit tests and replays the fuzzers' seeds. `./dev test` adds e2e/.
cmocka_dep = dependency('cmocka', required: false)
if not cmocka_dep.found()
  warning('cmocka is not installed, so the tests are not built')
  subdir_done()
endif

subdir('sim')
foreach part : ['base', 'topology', 'rpc', 'store', 'server', 'hang', 'ops', 'lib', 'cli', 'models']
  subdir('unit' / part)
endforeach
subdir('fuzz')
subdir('bench')
subdir('starve')
