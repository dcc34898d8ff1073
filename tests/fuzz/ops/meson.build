fuzz_targets += {'access': {'sources': files('access.c'), 'dependencies': [access_dep]}}
