# Two replicas of a small model, each on one host: 4-way tensor and 2-way pipeline parallel.
name: chat
parallelism:
  tensor_parallel_size: 4
  pipeline_parallel_size: 2
  data_parallel_size: 2
hosts:
  - names: gpu[01-02]
    devices_per_host: 8
model:
  layers: 28
  tensors:
    - name: embed
      shape: [152064, 3584]
      dtype: BF16
      stage: first
      splits: [{dim: 0, axes: [tp], rule: even, pad_to: 64}]
    - name: layers.{layer}.qkv
      shape: [4608, 3584]
      dtype: BF16
      splits: [{dim: 0, axes: [tp], rule: even, granule: 128, sections: [3584, 512, 512]}]
    - name: layers.{layer}.out
      shape: [3584, 3584]
      dtype: BF16
      splits: [{dim: 1, axes: [tp], rule: even, granule: 128}]
    - name: head
      shape: [152064, 3584]
      dtype: BF16
      stage: last
      splits: [{dim: 0, axes: [tp], rule: even, pad_to: 64}]
