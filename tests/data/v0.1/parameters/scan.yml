# A thread scan of the built-in event pipeline. It runs anywhere, and uses a GPU if PyTorch has one.
# Copy it, and put in your own command. docs/scan.md explains every parameter.
notebook: scan
command: ["{python}", "{workloads}", pipeline, --threads, "{threads}"]
axes:
  threads: [1, 2, 4, 8]
layout:
  cpus_per_job: "{threads}"  # or name the place yourself: slots: ["cpus=1-15:nv=0"]
repeats: 3
warmup: 0
timeout: 10min
metrics:
  # It prints lines such as {"events": 60, "time": 1798178000.8}. The rate is fitted to them.
  throughput: {key: events, time_key: time, skip: 10%, unit: ev/s}
