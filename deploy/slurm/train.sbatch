#!/bin/bash
# Runs a command once for each GPU of the allocation, however those were asked for:
#
#   export TOPOD_SERVER=topod.example:7433 TOPOD_CA=ca.crt TOPOD_TOKEN_FILE=~/.topod-token
#   sbatch --nodes=4 --gres=gpu:8 train.sbatch python train.py
#   TP=16 SPARES=1 SPEC='--keep-together tp' sbatch --nodes=9 --gres=gpu:8 train.sbatch python train.py
#
#   TP       by default, the GPUs of a node
#   PP       by default 1
#   DP       by default, as many replicas as fit. Nodes that the ranks leave over are spares
#   SPARES   nodes that this default leaves over in any case
#   SPEC     further flags of `topoctl apply`, such as '--min-dp 2'. With --cp, give DP too
#
# `topoctl exec` takes its options from TOPOD_* variables, such as TOPOD_HANG_TIMEOUT. The token
# needs the role `operator` on slurm-*. A job that fails stays for `topoctl status slurm-ID`.

#SBATCH --nodes=4
#SBATCH --exclusive
#SBATCH --no-kill
set -euo pipefail

: "${TOPOD_SERVER:?set it to the address of the daemon}" "${1:?name the command to run}"
export TOPOD_MAX_RESTARTS=${TOPOD_MAX_RESTARTS:-2}
job=slurm-$SLURM_JOB_ID nodes=$SLURM_JOB_NUM_NODES

fail() {
    echo "train.sbatch: $*" >&2
    exit 1
}

# A step has one task on each node, with all its CPUs and GPUs, and outlives any of them.
step=(srun --nodes="$nodes" --ntasks="$nodes" --ntasks-per-node=1 --whole --cpu-bind=none
    --no-kill --kill-on-bad-exit=0 --wait=0)
if [[ -n ${SLURM_GPUS_PER_TASK:-} ]]; then
    asked=$((${SLURM_GPUS_PER_TASK##*:} * ${SLURM_NTASKS:-$nodes})) # "2", or with a type, "h100:2"
    if ((asked % nodes)); then step+=(--gpus="$asked"); else step+=(--gpus-per-node=$((asked / nodes))); fi
fi
unset SLURM_NTASKS_PER_{NODE,SOCKET,CORE,GPU} SLURM_{CPUS,GPUS,TRES}_PER_TASK SLURM_{GPU,TRES}_BIND

count_gpus() {
    "${step[@]}" sh -c 'echo "${SLURM_GPUS_ON_NODE:-0}"' | sort -n
}
counts=$(count_gpus)
if [[ $counts != *[1-9]* ]]; then
    # An exclusive job has its nodes' GPUs without asking, but a step does not.
    ((${SLURM_GPUS_ON_NODE:-0})) || fail "the allocation has no GPU; ask for some, as with --gres=gpu:8"
    step+=(--gpus-per-node="$SLURM_GPUS_ON_NODE")
    counts=$(count_gpus)
fi
mapfile -t gpus <<<"$counts"

# Where nodes differ, a tensor group must fit each, and the ranks must do without the largest.
tp=${TP:-${gpus[0]}} pp=${PP:-1} usable=0
((gpus[0])) || fail "a node of the allocation has no GPU"
for ((i = 0; i < ${#gpus[@]}; i++)); do
    while [[ -z ${TP:-} ]] && ((gpus[i] % tp || gpus[0] % tp)); do tp=$((tp - 1)); done
    ((i >= nodes - ${SPARES:-0})) || usable=$((usable + gpus[i]))
done
dp=${DP:-$((usable / (tp * pp)))}
((dp > 0 && tp * pp * dp <= usable)) ||
    fail "tp=$tp, pp=$pp and dp=$dp do not fit the $usable GPUs of $nodes nodes with ${SPARES:-0} spare"

# No hosts are listed, so topod chooses their order and the spares by the switches that Slurm reports.
read -ra spec <<<"${SPEC:-}"
topoctl apply "$job" --tp "$tp" --pp "$pp" --dp "$dp" "${spec[@]}" --force -m "Slurm job $SLURM_JOB_ID"

# status_of OBJECT FIELD
status_of() {
    topoctl status "$job" -o json |
        sed -n "/^  \"$1\": {/,/^  }/s/^    \"$2\": \"\{0,1\}\([^\",]*\).*/\1/p"
}
earlier=$(status_of run id) # from before a requeue

# Prints SUCCEEDED or FAILED once this launch's run has ended.
outcome() {
    [[ $(status_of run state) =~ SUCCEEDED|FAILED && $(status_of run id) != "$earlier" ]] &&
        echo "${BASH_REMATCH[0]}"
}

# Signals that are meant for the workers do not end the script.
trap : USR1 USR2

# A node that joins only after the run has ended would wait for the next, and hold the allocation.
(
    trap '' USR1 USR2
    while sleep 5; do
        if [[ $(outcome) && $(status_of present count) == 0 ]]; then
            scancel --signal=TERM "$SLURM_JOB_ID" || true
        fi
    done
) 2>/dev/null &
trap 'kill $! 2>/dev/null || true' EXIT

status=0
"${step[@]}" topoctl exec "$job" -- "$@" || status=$?

# srun fails if any node's task did, even one whose ranks a spare has finished.
if ((status)) && [[ $(outcome) != SUCCEEDED ]]; then
    [[ $(outcome) != FAILED ]] || code=$(status_of run exit_code) || true
    echo "train.sbatch: see \`topoctl status $job\`, and then \`topoctl delete $job\`" >&2
    exit $((${code:-0} ? ${code:-0} : status))
fi
topoctl delete "$job" --force || true
