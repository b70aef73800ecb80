# A nightly test of the two directions between GPU and host memory. To print a line for cron:
#
#     gpukit nightly nightly_transfer --keep-logs 14d --crontab '0 2 * * *'
#
# Under scrontab, ask for two nodes in its #SCRON lines, and use the launcher below.
notebook: transfer
directions: [gpu-to-host, host-to-gpu]
sizes: [1MiB, 64MiB]
duration: 10s
# launcher: [srun, -N2, --ntasks-per-node=1, --gpus-per-node=1]
