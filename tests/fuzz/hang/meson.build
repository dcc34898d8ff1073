fuzz_targets += {
  'progress': {'sources': files('progress.c', 'judge.c'), 'dependencies': [hang_dep, rpc_dep]},
  'progress-samples': {'sources': files('samples.c', 'judge.c'), 'dependencies': [hang_dep, cli_launch_dep]},
}
