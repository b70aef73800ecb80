# Is this machine healthy, and as fast as it should be? About 20 s on an H100.
# Every parameter is optional. docs/node-check.md explains them all.
notebook: node_check

# What you were promised.
# expect: {gpus: 8, model: H100, driver: 570+, nvlinks: 18, ports: 8, port_rate: 400}

# An interpreter with PyTorch, if it is not gpukit's own.
# python: /opt/rocm-venv/bin/python

# Also check that a container sees the GPUs, and run the tests inside it.
# container:
#   image: "nvcr.io/nvidia/pytorch:{ngc_tag}"
#   workloads: true

# Or run several images in turn. node_check_v100.yml has commands with bounds on their rates.
# containers:
#   - {image: docker.io/library/hello-world, gpus: false}
#   - {image: "docker.io/nvidia/cuda:12.4.1-base-ubuntu22.04"}

memory_fraction: 90%  # of the free GPU memory, for the pattern test
sustain: 2s           # of matrix products without a pause
# burn_in: 10min      # of mixed load, to see whether a GPU errs or fades when hot
training:
  gpt2: {batch: 32}   # for each GPU; halved until it fits
  fp16_batch: 256     # and these are ResNet-50's
  fp32_batch: 128
