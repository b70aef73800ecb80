# GeForce GTX 1080 Ti. Add the number that you expect with --set expect.gpus=4.
notebook: node_check
expect: {model: 1080 Ti, pci_id: "10de:1b06"}
training: {fp16_batch: 128, fp32_batch: 64}

# PyTorch's builds for CUDA 13 have no kernels for this GPU. Name one for CUDA 12.6 or older:
# python: /opt/torch-cu126/bin/python
