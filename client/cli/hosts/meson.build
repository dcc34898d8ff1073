cli_sources += files(
  'board.c',
  'commands.c',
  'descendants.c',
  'environment.c',
  'exec.c',
  'keeper.c',
  'launcher.c',
  'machine.c',
  'port.c',
  'replace.c',
  'status.c',
  'watch.c',
)
