# One process, on the first GPU if there is one.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
gpu_ids: all
num_machines: 1
num_processes: 1
mixed_precision: "no"  # ctdist's --precision decides
use_cpu: false
