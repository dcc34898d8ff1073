server_sources += files(
  'dispatch.c',
  'lookup.c',
  'query.c',
  'request.c',
  'routes.c',
)
