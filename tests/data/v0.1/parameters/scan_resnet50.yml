# ResNet-50 training in fp16 on one GPU, against batch size.
# A batch that does not fit is recorded as a failure, and the scan goes on.
notebook: scan
command: ["{python}", "{workloads}", train, "resnet50:fp16:{batch}", --steps, "50"]
axes:
  batch: [32, 64, 128, 256, 512]
layout: {gpus_per_job: 1}
repeats: 3
warmup: 0  # the workload leaves out its own first steps
timeout: 10min
metrics:
  throughput: {key: value, unit: images/s}
