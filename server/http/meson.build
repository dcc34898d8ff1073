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

http_deps = [access_dep, membership_dep, dependency('libmicrohttpd')]
http_lib = static_library(
  'http',
  'exchange.c',
  'http.c',
  'message_json.c',
  'page.c',
  'page_data.c',
  'probes.c',
  'relay.c',
  'route.c',
  page_files,
  dependencies: http_deps,
)
http_dep = declare_dependency(link_with: http_lib, dependencies: http_deps)
