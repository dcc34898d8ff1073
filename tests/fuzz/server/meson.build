fuzz_targets += {'records': {'sources': files('records.c'), 'dependencies': server_dep}}
