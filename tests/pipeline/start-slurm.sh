#!/usr/bin/env bash
# Runs a command beside a throwaway one-node Slurm, and stops Slurm when the command ends.
# Needs root and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
#   start-slurm.sh STATE_FOLDER COMMAND...
set -euo pipefail

# New network and process namespaces: Slurm sees only loopback, and nothing outlives this script.
if [[ ${IN_SLURM_NAMESPACE:-} != 1 ]]; then
    IN_SLURM_NAMESPACE=1 exec unshare --net --pid --fork --mount-proc --kill-child bash "$0" "$@"
fi
state=$1
shift
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # glibc resolves no name while 127.0.0.1 is the only address

mkdir -p "$state"/{controller,node,bin}
export SLURM_CONF=$state/slurm.conf PATH=$state/bin:$PATH:/usr/sbin
host=$(hostname --short)
cat >"$SLURM_CONF" <<EOF
ClusterName=test
SlurmUser=root
SlurmctldHost=$host(127.0.0.1)
NodeName=$host NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=8000
PartitionName=test Nodes=ALL Default=YES State=UP
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/controller.pid
SlurmdPidFile=$state/node.pid
SlurmctldLogFile=$state/controller.log
SlurmdLogFile=$state/node.log
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MpiDefault=none
MailProg=/bin/true
MinJobAge=600
EOF
# Snakemake clears SLURM_CONF before it calls srun.
printf '#!/bin/sh\nSLURM_CONF=%q exec /usr/bin/srun "$@"\n' "$SLURM_CONF" >"$state/bin/srun"
chmod +x "$state/bin/srun"

install -m 600 /dev/null "$state/munge.key"
head -c 256 /dev/urandom >"$state/munge.key"
munged --force --key-file="$state/munge.key" --socket="$state/munge.socket" --pid-file="$state/munge.pid" \
    --log-file="$state/munge.log" --seed-file="$state/munge.seed"
slurmctld -c
slurmd -c
for _ in {1..60}; do
    if [[ $(sinfo --noheader --format=%T) == idle ]]; then
        "$@"
        squeue --noheader --states=COMPLETED --format=%k >"$state/completed"
        exit
    fi
    sleep 0.5
done
tail "$state"/*.log >&2
exit 1
