foreach name : ['admin_service', 'job', 'layout', 'membership_service', 'progress', 'tensor', 'topology_service']
  code = custom_target(
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc_c, meson.current_source_dir() / name + '.proto'],
  )
  proto_sources += code[0]
  proto_headers += code[1]
  served_protos += meson.current_source_dir() / name + '.proto'
  install_data(name + '.proto', install_dir: get_option('includedir') / 'topod/v1')
endforeach
