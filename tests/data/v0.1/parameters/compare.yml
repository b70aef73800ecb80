# Two variants of the built-in event pipeline, compared on the CPU. It runs anywhere.
# Copy it, and put in your own command and stacks. docs/compare.md explains every parameter.
notebook: compare
command: ["{python}", "{workloads}", pipeline, --device, cpu, --level, "6"]
metrics:
  throughput: {key: events, time_key: time, skip: 10%, unit: ev/s}
  checksum: {key: checksum, agree: 0}  # a result, which the stacks must give alike
stacks:  # the first is the baseline
  level-6: {}
  level-1:
    command: ["{python}", "{workloads}", pipeline, --device, cpu, --level, "1"]
margin: 2%
