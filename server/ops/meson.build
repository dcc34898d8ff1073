# These need nothing of the server, so tests and fuzz targets link them alone.
ops_lib = static_library(
  'ops',
  files('access.c', 'access_file.c', 'metrics.c', 'notify.c'),
  dependencies: [base_dep, openssl_dep],
)
ops_dep = declare_dependency(link_with: ops_lib, dependencies: [base_dep, openssl_dep])
server_deps += ops_dep

page_files = custom_target(
  'page_files.h',
  input: files(
    'page/app.js',
    'page/common.js',
    'page/icon.svg',
    'page/index.html',
    'page/map.js',
    'page/page.css',
    'page/rank.js',
  ),
  output: 'page_files.h',
  command: [embed, '@INPUT@'],
  capture: true,
)
server_deps += [dependency('libmicrohttpd'), declare_dependency(sources: page_files)]
server_sources += files(
  'http.c',
  'http_exchange.c',
  'http_link.c',
  'http_route.c',
  'message_json.c',
  'page.c',
  'page_data.c',
  'probes.c',
)
