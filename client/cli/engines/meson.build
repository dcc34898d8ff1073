cli_engines_deps = [cli_codec_dep, topology_dep]
cli_engines_lib = static_library(
  'cli_engines',
  'arguments.c',
  'engine.c',
  'megatron.c',
  'numbering.c',
  'server_info.c',
  'vllm.c',
  'vllm_job.c',
  dependencies: cli_engines_deps,
)
cli_engines_dep = declare_dependency(link_with: cli_engines_lib, dependencies: cli_engines_deps)
