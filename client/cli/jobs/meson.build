cli_sources += files(
  'change.c',
  'commands.c',
  'describe.c',
  'diff.c',
  'inspect.c',
  'layout_flags.c',
  'plan.c',
  'spec.c',
)
