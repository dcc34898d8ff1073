fuzz_targets += {'roster': {'sources': files('roster.c'), 'dependencies': roster_dep}}
