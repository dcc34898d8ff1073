subdir('huggingface')

cli_formats_deps = [cli_framework_dep, cc.find_library('m')]
cli_formats_lib = static_library(
  'cli_formats',
  'archive.c',
  'checkpoint/checkpoint.c',
  'checkpoint/safetensors.c',
  'hostfiles/hostfile.c',
  'hostfiles/hosts.c',
  'hostfiles/lines.c',
  'hostfiles/locate.c',
  'hostfiles/switch_tree.c',
  'hostfiles/switches.c',
  'hostfiles/topology_yaml.c',
  'input.c',
  'json.c',
  'onnx/job.c',
  'onnx/sharding.c',
  'onnx/skim.c',
  'rules/book.c',
  'rules/evaluate.c',
  'rules/extent.c',
  'rules/functions.c',
  'rules/parser.c',
  'rules/scope.c',
  'rules/syntax.c',
  'rules/value.c',
  cli_huggingface_sources,
  dependencies: cli_formats_deps,
)
cli_formats_dep = declare_dependency(link_with: cli_formats_lib, dependencies: cli_formats_deps)
