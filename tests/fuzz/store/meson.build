fuzz_targets += {'etcd': {'sources': files('etcd.c'), 'dependencies': store_dep}}
