# For a PBS site with Slingshot and Cray MPICH. Run it inside a job of two nodes:
#
#     qsub -l select=2 -l walltime=20:00 -- /path/to/gpukit run transfer_pbs --out /shared/run
#
notebook: transfer
launcher: [mpiexec, -n, "2", --ppn, "1"]
tools: [builtin, gpu-margo-p2p-bw]
directions: [gpu-to-host, host-to-gpu, gpu-to-gpu]
sizes: [1MiB, 8MiB, 64MiB]
concurrency: 8
duration: 10s
transport: mpi
env: {MPICH_GPU_SUPPORT_ENABLED: "1"}  # lets MPI take GPU memory
protocol: ofi+cxi
threads: 0
gpu_rank: 0  # -j
