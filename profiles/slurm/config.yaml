executor: slurm
jobs: 100
retries: 2  # each retry doubles the memory and the time
latency-wait: 60
slurm-status-command: squeue  # also works on clusters without accounting
