server_sources += files(
  'cpus.c',
  'listener.c',
  'loop.c',
  'message.c',
  'metrics.c',
  'pool.c',
)
