# Code for every schema, in one library. A program links only the schemas that it uses.
protoc = find_program('protoc')
find_program('protoc-gen-c')
proto_root = meson.current_source_dir()
proto_build_root = meson.current_build_dir()

# Meson wants a target's outputs in the target's own folder, so each folder of schemas has a
# meson.build that runs this command and adds the results to the two lists.
protoc_c = [protoc, '-I', proto_root, '--c_out', proto_build_root]
proto_sources = []
proto_headers = []
# Those that reflection describes.
served_protos = []

subdir('descriptor')
subdir('etcd')
subdir('grpc/health/v1')
subdir('grpc/reflection/v1')
subdir('grpc/reflection/v1alpha')
subdir('onnx')
subdir('topod/v1')
subdir('topod/store/v1')
subdir('vllm')

proto_include = include_directories('.', is_system: true)
proto_lib = static_library(
  'proto',
  proto_sources,
  proto_headers,
  include_directories: proto_include,
  dependencies: protobuf_c_dep,
  c_args: '-w',
)
proto_dep = declare_dependency(
  link_with: proto_lib,
  sources: proto_headers,
  include_directories: proto_include,
  dependencies: protobuf_c_dep,
)
