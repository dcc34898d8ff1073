cli_sources += files(
  'decode.c',
  'encode.c',
  'field.c',
  'json.c',
  'scalar.c',
  'show.c',
  'writer.c',
  'yaml.c',
)
