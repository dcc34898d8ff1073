rpc_dependencies = [base_dep, protobuf_c_dep, nghttp2_dep, openssl_dep, uv_dep]

# Distributions backport these guards, so nghttp2's version does not tell.
rpc_args = []
if cc.has_function('nghttp2_option_set_stream_reset_rate_limit', dependencies: nghttp2_dep)
  rpc_args += '-DHAVE_NGHTTP2_RESET_RATE_LIMIT'
endif
if cc.has_function('nghttp2_option_set_glitch_rate_limit', dependencies: nghttp2_dep)
  rpc_args += '-DHAVE_NGHTTP2_GLITCH_RATE_LIMIT'
endif

rpc_lib = static_library(
  'rpc',
  files(
    'address.c',
    'call.c',
    'channel.c',
    'cipher.c',
    'client.c',
    'connection.c',
    'copy.c',
  'decode.c',
    'dispatch.c',
    'driver.c',
    'encode.c',
    'field.c',
    'metadata.c',
    'owner.c',
    'pool.c',
    'request.c',
    'resolve.c',
    'server.c',
    'service.c',
    'session.c',
    'slab.c',
    'stream.c',
    'timers.c',
    'tls.c',
    'transport.c',
    'write.c',
  ),
  c_args: rpc_args,
  implicit_include_directories: false, # or limits.h would hide the system's
  dependencies: rpc_dependencies,
)
rpc_dep = declare_dependency(link_with: rpc_lib, dependencies: rpc_dependencies)
