sample_code = custom_target(
  input: 'sample.proto',
  output: ['sample.pb-c.c', 'sample.pb-c.h'],
  command: [protoc, '-I', meson.current_source_dir(), '--c_out', '@OUTDIR@', 'sample.proto'],
)
# The fuzz targets use this too.
rpc_sample_dep = declare_dependency(
  link_with: [
    static_library('rpc_sample', 'pair.c', 'sample.c', sample_code[1], dependencies: rpc_dep),
    static_library('rpc_sample_proto', sample_code, dependencies: protobuf_c_dep, c_args: '-w'),
  ],
  sources: sample_code[1],
  include_directories: include_directories('.', is_system: true),
  dependencies: rpc_dep,
)
rpc_test_dependencies = [rpc_sample_dep, proto_dep, cmocka_dep]
rpc_loopback_lib = static_library('rpc_loopback', 'certificates.c', 'loopback.c', dependencies: rpc_test_dependencies)

foreach name : ['allocation', 'bad_server', 'calls', 'codec', 'limits', 'owner', 'parts', 'sockets', 'tls']
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    link_with: rpc_loopback_lib,
    link_args: name == 'allocation' ? '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc' : [],
    dependencies: rpc_test_dependencies,
  )
  test('rpc-' + name, program, suite: 'unit', timeout: 120)
endforeach
