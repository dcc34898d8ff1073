cli_sources += files(
  'advice.c',
  'decode.c',
  'encode.c',
  'field.c',
  'json.c',
  'scalar.c',
  'show.c',
  'writer.c',
  'yaml.c',
)
