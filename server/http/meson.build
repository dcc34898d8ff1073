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
  'relay.c',
  'exchange.c',
  'http.c',
  'message_json.c',
  'page.c',
  'page_data.c',
  'probes.c',
  'route.c',
)
