cli_sources += files(
  'commands.c',
  'devices.c',
  'map.c',
  'picture.c',
  'ranks.c',
  'tensors.c',
)
