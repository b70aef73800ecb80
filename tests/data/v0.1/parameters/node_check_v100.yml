# Tesla V100 PCIe 16GB. Add the number that you expect with --set expect.gpus=4.
notebook: node_check
expect: {model: V100, pci_id: "10de:1db4"}
training: {fp16_batch: 256, fp32_batch: 128}

# PyTorch's builds for CUDA 13 have no kernels for this GPU. Name one for CUDA 12.6 or older:
# python: /opt/torch-cu126/bin/python

# To run NVIDIA's own ResNet-50 too, in an image that still supports this GPU:
# container:
#   image: "nvcr.io/nvidia/tensorflow:20.12-tf1-py3"
#   command: >-
#     mpiexec --allow-run-as-root --bind-to socket -np {gpus}
#     python /workspace/nvidia-examples/cnn/resnet.py
#     --layers=50 --precision=fp16 --batch_size=256 --iter_unit=batch --num_iter=100
#   parser: ngc-resnet
