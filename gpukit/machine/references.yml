# What GPUs should reach. Matrix rates are dense TFLOP/s, memory and copies GB/s, training images/s.
# docs/node-check.md says how the figures are used, and how to add your own.
sources:
  - &peaks "Datasheet peak, as listed in stas00/ml-engineering, compute/accelerator/README.md"
  - &datasheet "Vendor's datasheet peak, quoted at second hand"
  - &mamf "Best mamf-finder result in stas00/ml-engineering, compute/accelerator/README.md"
  - &stream "Published in Azure/AI-benchmarking-guide or RRZE-HPC/gpu-benches, quoted at second hand"

gpus:
  - name: GTX 1080 Ti
    pci_ids: ["10de:1b06"]
    figures:
      - {kind: peak, source: *datasheet, values: {matmul_fp32: 11.3, triad: 484}}

  - name: V100 PCIe
    pci_ids: ["10de:1db4", "10de:1db6"]
    figures:
      - {kind: typical, source: *stream, values: {triad: 788}}
      - {kind: peak, source: *datasheet, values: {matmul_fp32: 14, matmul_fp16: 112}}

  - name: V100 SXM2
    pci_ids: ["10de:1db1", "10de:1db5"]
    figures:
      - {kind: peak, source: *datasheet, values: {matmul_fp32: 15.7, matmul_fp16: 125, triad: 900}}

  - name: T4
    pci_ids: ["10de:1eb8"]
    figures:
      - {kind: peak, source: *datasheet, values: {matmul_fp32: 8.1, matmul_fp16: 65, triad: 320}}

  - name: L40S
    pci_ids: ["10de:26b9"]
    figures:
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 91.6, matmul_tf32: 183, matmul_fp16: 362, matmul_bf16: 362,
           matmul_fp8: 733, triad: 860}

  - name: A100 40GB
    pci_ids: ["10de:20b0", "10de:20b1", "10de:20f1"]
    figures:
      - {kind: typical, source: *stream, values: {triad: 1358}}
      - &a100
        kind: peak
        source: *peaks
        values: {matmul_fp32: 19.5, matmul_tf32: 156, matmul_fp16: 312, matmul_bf16: 312}

  - name: A100 80GB PCIe
    pci_ids: ["10de:20b5"]
    shapes: {bf16: [2048, 5120, 6144]}
    figures:
      - {kind: typical, source: *mamf, values: {matmul_bf16: 252.9}}
      - {kind: peak, source: *peaks, values: {triad: 1940}}
      - *a100

  - name: A100 80GB SXM
    pci_ids: ["10de:20b2"]
    shapes: {bf16: [1024, 10240, 5120]}
    figures:
      - {kind: typical, source: *mamf, values: {matmul_bf16: 271.2}}
      - {kind: typical, source: *stream, values: {triad: 1700}}
      - *a100

  - name: H100 PCIe
    pci_ids: ["10de:2331"]
    figures:
      - {kind: typical, source: *stream, values: {triad: 1832}}
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 51, matmul_tf32: 378, matmul_fp16: 756, matmul_bf16: 756, matmul_fp8: 1513}

  - name: H100 SXM
    pci_ids: ["10de:2330"]
    shapes: {bf16: [2048, 2048, 13312], fp8: [1024, 9216, 14336]}
    figures:
      - {kind: typical, source: *mamf, values: {matmul_bf16: 794.5, matmul_fp8: 1402.6}}
      - {kind: typical, source: *stream, values: {triad: 2970}}
      - kind: typical
        source: gpukit on one H100 80GB HBM3, with PyTorch 2.11 and CUDA 13.0
        values:
          {matmul_fp16: 805, matmul_tf32: 435, matmul_fp32: 52.3, matmul_fp64: 65.1,
           resnet50_fp16: 4942, resnet50_fp32: 2456}

  - name: H200 SXM
    pci_ids: ["10de:2335"]
    shapes: {bf16: [2048, 2048, 13312], fp8: [1280, 4096, 12032]}
    figures:
      - {kind: typical, source: *mamf, values: {matmul_bf16: 794.5, matmul_fp8: 1453.4}}
      - {kind: typical, source: *stream, values: {triad: 4150}}
      - kind: typical
        source: gpukit on one H200, with PyTorch 2.11 and CUDA 13.0
        values:
          {matmul_fp16: 779, matmul_tf32: 428, matmul_fp32: 52.2, matmul_fp64: 64.8,
           resnet50_fp16: 6095, resnet50_fp32: 3027}

  # The published 668 TFLOP/s of bf16 took PyTorch's tuning of each shape, so it is no pass mark.
  - name: MI300X
    pci_ids: ["1002:74a1", "1002:74b5"]
    shapes: {bf16: [10240, 15360, 8192]}
    figures:
      - {kind: typical, source: *stream, values: {triad: 3866}}
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 163.4, matmul_tf32: 653.7, matmul_fp16: 1300, matmul_bf16: 1300,
           matmul_fp8: 2610}

  - name: W7900
    pci_ids: ["1002:7448", "1002:744a"]
    figures:
      - {kind: peak, source: *datasheet, values: {matmul_fp16: 122.6, triad: 864}}
