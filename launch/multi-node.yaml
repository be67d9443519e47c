# DDP over several machines. On each, add --machine_rank and --main_process_ip;
# --num_processes counts the ranks of all machines. The scripts in slurm/ fill these in.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
gpu_ids: all
rdzv_backend: static
same_network: true
main_process_port: 29500
num_machines: 2
num_processes: 2
mixed_precision: "no"  # ctdist's --precision decides
use_cpu: false
