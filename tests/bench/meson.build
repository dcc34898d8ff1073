# These are always built, so that they are compiled and checked with everything else.
executable('encoders', 'encoders.c', dependencies: services_dep)
executable('floor', 'floor.c', dependencies: [base_dep, nghttp2_dep, uv_dep])
executable('load', 'load.c', 'messages.c', 'support.c', dependencies: rpc_dep)
executable('hosts', 'hosts.c', 'support.c', dependencies: [proto_dep, rpc_dep])
executable('handshakes', 'handshakes.c', 'support.c', dependencies: rpc_dep)
executable('verdict', 'verdict.c', link_with: hang_cluster, dependencies: hang_test_deps)

if get_option('bench')
  add_languages('cpp', native: false)
  stored_code = custom_target(
    input: 'stored.proto',
    output: ['stored.pb.cc', 'stored.pb.h', 'stored.grpc.pb.cc', 'stored.grpc.pb.h'],
    command: [
      protoc,
      ['-I', meson.current_source_dir(), '--cpp_out', '@OUTDIR@', '--grpc_out', '@OUTDIR@'],
      '--plugin=protoc-gen-grpc=' + find_program('grpc_cpp_plugin').full_path(),
      'stored.proto',
    ],
  )
  executable(
    'grpc-peer',
    'grpc_peer.cc',
    stored_code,
    cpp_args: ['-w', '-DNDEBUG'],
    dependencies: [dependency('grpc++'), dependency('protobuf'), threads_dep],
    override_options: ['cpp_std=c++17', 'debug=false'],
  )
endif
