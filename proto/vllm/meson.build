foreach name : ['control']
  code = custom_target(
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [protoc_c, meson.current_source_dir() / name + '.proto'],
  )
  proto_sources += code[0]
  proto_headers += code[1]
endforeach
