# DeepSpeed ZeRO-3: weights, gradients and Adam's state sharded over ranks. Needs the `deepspeed` extra.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
deepspeed_config:
  zero_stage: 3
  deepspeed_multinode_launcher: standard
gpu_ids: all
num_machines: 1
num_processes: 2
mixed_precision: "no"  # ctdist's --precision decides
use_cpu: false
