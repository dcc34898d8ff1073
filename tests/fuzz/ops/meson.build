fuzz_targets += {'access': {'sources': files('access.c'), 'dependencies': [ops_dep]}}
