# Each folder adds its targets, as {NAME: {'sources': [...], 'dependencies': [...]}}. A target defines
# LLVMFuzzerTestOneInput, and its seeds lie in corpus/NAME. With -Dfuzz=true it is a libFuzzer program;
# otherwise it is a test that replays the seeds.
fuzz_targets = {}
foreach part : ['topology', 'rpc', 'store', 'server', 'membership', 'hang', 'ops', 'cli', 'models']
  subdir(part)
endforeach

foreach name, target : fuzz_targets
  program = executable(
    'fuzz-' + name,
    target['sources'],
    get_option('fuzz') ? [] : 'replay.c',
    include_directories: root_include,
    dependencies: target['dependencies'],
    link_args: get_option('fuzz') ? '-fsanitize=fuzzer' : [],
  )
  if not get_option('fuzz')
    test(name, program, args: meson.current_source_dir() / 'corpus' / name, suite: 'fuzz', timeout: 120)
  endif
endforeach
