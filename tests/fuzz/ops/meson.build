fuzz_targets += {}
