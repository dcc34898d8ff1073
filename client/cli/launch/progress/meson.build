reporter_files = custom_target(
  input: ['sitecustomize.py', 'topod_reporter.py'],
  output: 'reporter_files.h',
  command: [embed, '@INPUT@'],
  capture: true,
)
cli_progress_sources = [files('stacks.c', 'tracker.c', 'worker.c'), reporter_files]
