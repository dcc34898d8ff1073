version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # Other projects chose these names, and the wire fixes them.
  ignore: [proto/descriptor, proto/etcd, proto/grpc, proto/onnx, proto/vllm]
breaking:
  use: [FILE]
  ignore: [proto/descriptor, proto/etcd, proto/onnx, proto/vllm]
