fuzz_targets += {
  'backup-file': {'sources': files('backup_file.c'), 'dependencies': cli_commands_dep},
  'spec-json': {'sources': files('round_trip.c', 'spec_json.c'), 'dependencies': cli_commands_dep},
  'spec-yaml': {'sources': files('round_trip.c', 'spec_yaml.c'), 'dependencies': cli_commands_dep},
}
