fuzz_targets += {'membership': {'sources': files('members.c'), 'dependencies': members_dep}}
