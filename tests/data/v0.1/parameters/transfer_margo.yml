# mochi-tests' margo-p2p-bw, which must be on PATH with the mpiexec that it was built for.
notebook: transfer
tools: [margo-p2p-bw]  # or gpu-margo-p2p-bw, with `directions` and `gpu_rank`
protocol: na+sm
sizes: [1MiB, 8MiB]
concurrency: [1, 8]
threads: 0
duration: 2s
