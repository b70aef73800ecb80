# Verified transfers between GPU and host memory. docs/transfer.md explains every parameter.
# As it stands it runs two processes on this machine, and skips the directions that lack a GPU.
notebook: transfer
sizes: [4KiB, 64KiB, 1MiB, 64MiB]
duration: 2s  # for each point

# For two nodes, which must share the file system:
# launcher: [srun, -N2, --ntasks-per-node=1, --gpus-per-node=1]
# interfaces: ib0
