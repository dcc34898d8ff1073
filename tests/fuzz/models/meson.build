foreach name : ['hostfile', 'model-config', 'model-index', 'model-rules', 'onnx', 'safetensors', 'topology-conf']
  fuzz_targets += {
    name: {'sources': files(name.underscorify() + '.c'), 'dependencies': [cli_commands_dep]},
  }
endforeach
