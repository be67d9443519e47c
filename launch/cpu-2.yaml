# Two data-parallel ranks on the processor, over Gloo.
compute_environment: LOCAL_MACHINE
# Accelerate starts a single process for MULTI_CPU. MULTI_GPU starts both, and with every
# GPU hidden, ctdist joins them as processor ranks.
distributed_type: MULTI_GPU
gpu_ids: "-1,-1"
num_machines: 1
num_processes: 2
mixed_precision: "no"
use_cpu: false
