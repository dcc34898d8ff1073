server_sources += files(
  'daemon.c',
  'notify.c',
  'options.c',
  'security.c',
  'startup.c',
)
