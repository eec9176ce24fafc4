#!/bin/bash
# Runs a job under Hangar. If it hangs, ends it and submits it again, away from suspect hardware.
#
#   sbatch examples/train.sbatch python train.py
#
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8

# On a file system that all nodes share. Later attempts inherit these.
export HANGAR_DIR=${HANGAR_DIR:-$SLURM_SUBMIT_DIR/hangar-dumps/$SLURM_JOB_ID}
export HANGAR_KILL_AFTER=${HANGAR_KILL_AFTER:-10m}
export ATTEMPT=$((${ATTEMPT:-0} + 1))
max_attempts=3
ended_hang=119

srun --kill-on-bad-exit hangar run -- "$@"
status=$?

if ((status == ended_hang && ATTEMPT < max_attempts)); then
    bad=$(hangar analyze --bad-hosts "$HANGAR_DIR") # empty unless the verdict points at hardware
    export EXCLUDED=$EXCLUDED${EXCLUDED:+${bad:+,}}$bad
    sbatch --nodes="$SLURM_JOB_NUM_NODES" --ntasks-per-node="$SLURM_NTASKS_PER_NODE" \
        ${EXCLUDED:+--exclude="$EXCLUDED"} "$0" "$@"
fi
exit $status
