# tests/e2e/test_etcd_store.py runs `seam` again, on an etcd that it starts.
foreach name : ['seam', 'sqlite']
  program = executable(
    name + '_test',
    [name + '_test.c', 'replica.c'],
    dependencies: [cmocka_dep, store_dep],
  )
  test('store-' + name, program, suite: 'unit', timeout: 120)
endforeach

# For tests/e2e/test_sqlite_faults.py.
executable(
  'topod-unsynced',
  'unsynced.c',
  objects: topod.extract_all_objects(recursive: false),
  dependencies: server_dep,
)
