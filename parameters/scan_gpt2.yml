# GPT-2 124M training on one GPU, against batch size, in the precision that suits the GPU.
# For a wider model, add such as --width 1600 --layers 48.
notebook: scan
command: ["{python}", "{workloads}", train, "gpt2:auto:{batch}", --steps, "20"]
axes:
  batch: [4, 8, 16, 32]
layout: {gpus_per_job: 1}
repeats: 3
warmup: 0  # the workload leaves out its own first steps
timeout: 10min
metrics:
  throughput: {key: value, unit: tokens/s}
