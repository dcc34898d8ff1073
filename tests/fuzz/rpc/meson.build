foreach name : ['channel', 'connection', 'decode']
  fuzz_targets += {name: {'sources': files(name + '.c'), 'dependencies': [rpc_sample_dep, proto_dep]}}
endforeach
