cli_sources += files(
  'archive.c',
  'backup.c',
  'commands.c',
  'health.c',
)
