# A topod whose allocations fail on demand; see starve.c.
sanitized = get_option('b_sanitize') != 'none'
executable(
  'topod-starved',
  'starve.c',
  objects: topod.extract_all_objects(recursive: false),
  dependencies: server_dep,
  c_args: sanitized ? '-DWRAPPED' : [],
  link_args: sanitized ? '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup' : [],
)
