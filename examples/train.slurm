#!/bin/bash
# sbatch train.slurm DATA RUN
# At the time limit it saves. Submitted again, or requeued, it goes on from RUN's checkpoint.
# All nodes must see both folders.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --time=24:00:00
#SBATCH --requeue
set -euo pipefail

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" torchrun \
    --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node=gpu \
    --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" --rdzv-endpoint="$first_node:29500" \
    -m snn_models train "$1" --out "$2" --model liaf_resnet18 --pretrained imagenet
