# One process on one GPU of a Tesla K80 board, for the k80 recipe.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
gpu_ids: all
num_machines: 1
num_processes: 1
mixed_precision: "no"  # ctdist's --precision decides
use_cpu: false
