# AMD Instinct MI300X. Add the number that you expect with --set expect.gpus=8.
# No PCI id is expected, because it is 1002:74a1 on bare metal and 1002:74b5 in a virtual machine.
notebook: node_check
expect: {model: MI300X}
sustain: 10s
timeout: 30min  # MIOpen compiles its kernels the first time that they are used

# Name a ROCm build of PyTorch, in one of these two ways:
# python: /opt/rocm-venv/bin/python
# container: {image: "docker.io/rocm/pytorch:latest", workloads: true}
