# Applies to every run and overrides --profile, so nothing about executors belongs here.

# Rules hand their job to a pool of warm worker processes, so they need only a thread each.
force-use-threads: true
scheduler: greedy

# Outputs are named by content and written by rename, and landmarkflow holds a lock that dies with it.
# Snakemake's own would add nothing but a manual --unlock after a crash.
nolock: true
ignore-incomplete: true
rerun-triggers: [mtime]
