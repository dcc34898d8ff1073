# Only the mailbox and ids use libuv, so those who use them link libuv, and topology/ does not.
base_lib = static_library(
  'base',
  files(
    'arena.c',
    'buf.c',
    'clock.c',
    'error.c',
    'file.c',
    'id.c',
    'log.c',
    'mailbox.c',
    'map.c',
    'priority.c',
    'stderr.c',
    'text.c',
    'writer.c',
  ),
  include_directories: root_include,
  dependencies: uv_dep.partial_dependency(compile_args: true, includes: true),
)
base_dep = declare_dependency(
  link_with: base_lib,
  include_directories: root_include,
  dependencies: threads_dep,
)

# For the files that programs carry inside them.
embed = find_program('embed.sh')
