cli_codec_deps = [cli_support_dep, jansson_dep, openssl_dep, rpc_dep, yaml_dep]
cli_codec_lib = static_library(
  'cli_codec',
  'advice.c',
  'decode.c',
  'json.c',
  'scalar.c',
  'show.c',
  'writer.c',
  'yaml.c',
  dependencies: cli_codec_deps,
)
cli_codec_dep = declare_dependency(link_with: cli_codec_lib, dependencies: cli_codec_deps)
