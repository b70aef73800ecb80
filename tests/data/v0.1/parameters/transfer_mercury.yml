# Mercury's own benchmarks, which must be on PATH with hg_perf_server. They use host memory only.
notebook: transfer
tools: [hg_bw_read, hg_bw_write, hg_rate]
protocol: na+sm  # between nodes, such as ofi+tcp or ofi+verbs, with a launcher:
# launcher: [srun, -N2, --ntasks-per-node=1]
sizes: [4KiB, 1MiB]  # and every doubling between them
concurrency: 1
loops: 10
