foreach name : ['hostlist', 'page_token', 'spec']
  fuzz_targets += {name: {'sources': files(name + '.c'), 'dependencies': [topology_dep, rpc_dep]}}
endforeach
