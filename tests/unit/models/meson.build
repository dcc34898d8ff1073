test(
  'pieces',
  executable('test-pieces', 'test_pieces.c', dependencies: [cli_commands_dep, cmocka_dep]),
  suite: 'unit',
)
