# Weights, gradients and Adam's state sharded over ranks by FSDP2, and gathered a layer at a time.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
fsdp_config:
  fsdp_version: 2
gpu_ids: all
num_machines: 1
num_processes: 2
mixed_precision: "no"  # ctdist's --precision decides
use_cpu: false
