# What GPUs should reach. Matrix rates are dense TFLOP/s, memory and copies GB/s, and training
# images/s or tokens/s on one GPU.
# Links' counts and rates are from stas00/ml-engineering (network/README.md), and those of bridges
# from Azure/azurehpc-health-checks. A matrix or memory rate that is missing here is derived.
# docs/node-check.md says how the figures are used, and how to add your own.
sources:
  - &peaks "Datasheet peak, as listed in stas00/ml-engineering, compute/accelerator/README.md"
  - &datasheet "Vendor's datasheet peak, quoted at second hand"
  - &mamf "Best mamf-finder result in stas00/ml-engineering, compute/accelerator/README.md"
  - &stream "Published in Azure/AI-benchmarking-guide or RRZE-HPC/gpu-benches, quoted at second hand"
  - &llmq "Datasheet peak, as listed in IST-DASLab/llmq, src/utilities/sol.cpp"
  - &lightning "Datasheet peak, as listed in Lightning-AI/pytorch-lightning, throughput.py"
  - &titan "Datasheet peak, as listed in pytorch/torchtitan, get_peak_flops"
  - &fluid "Datasheet peak, as listed in ProjectPhysX/FluidX3D, README.md"
  - &rocm "Datasheet peak, as listed in ROCm's documents"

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
    links: 6
    link_gb_s: 25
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

  - name: A100 40GB SXM
    pci_ids: ["10de:20b0"]
    links: 12
    link_gb_s: 25
    figures: &a100_40gb
      - {kind: typical, source: *stream, values: {triad: 1358}}
      - &a100
        kind: peak
        source: *peaks
        values: {matmul_fp32: 19.5, matmul_tf32: 156, matmul_fp16: 312, matmul_bf16: 312}

  - name: A100 40GB PCIe
    pci_ids: ["10de:20b1", "10de:20f1"]
    links: 12
    link_gb_s: 25
    bridged: true
    figures: *a100_40gb

  - name: A100 80GB PCIe
    pci_ids: ["10de:20b5"]
    links: 12
    link_gb_s: 25
    bridged: true
    shapes: {bf16: [2048, 5120, 6144]}
    figures:
      - {kind: typical, source: *mamf, values: {matmul_bf16: 252.9}}
      - {kind: peak, source: *peaks, values: {triad: 1940}}
      - *a100

  - name: A100 80GB SXM
    pci_ids: ["10de:20b2"]
    links: 12
    link_gb_s: 25
    shapes: {bf16: [1024, 10240, 5120]}
    figures:
      - {kind: typical, source: *mamf, values: {matmul_bf16: 271.2}}
      - {kind: typical, source: *stream, values: {triad: 1700}}
      - *a100

  - name: H100 PCIe
    pci_ids: ["10de:2331"]
    links: 12
    link_gb_s: 25
    bridged: true
    figures:
      - {kind: typical, source: *stream, values: {triad: 1832}}
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 51, matmul_tf32: 378, matmul_fp16: 756, matmul_bf16: 756, matmul_fp8: 1513}

  - name: H100 SXM
    pci_ids: ["10de:2330"]
    links: 18
    link_gb_s: 25
    shapes: {bf16: [2048, 2048, 13312], fp8: [1024, 9216, 14336]}
    figures:
      - {kind: typical, source: *mamf, values: {matmul_bf16: 794.5, matmul_fp8: 1402.6}}
      - {kind: typical, source: *stream, values: {triad: 2970}}
      - kind: typical
        source: gpukit on one H100 80GB HBM3, with PyTorch 2.11 and CUDA 13.0
        values:
          {matmul_fp16: 805, matmul_tf32: 435, matmul_fp32: 52.3, matmul_fp64: 65.1,
           gpt2_bf16: 517000, resnet50_fp16: 5015, resnet50_fp32: 2480}
      - kind: peak
        source: *peaks
        values: {matmul_tf32: 494.5, matmul_fp16: 989, matmul_bf16: 989}

  - name: H200 SXM
    pci_ids: ["10de:2335"]
    links: 18
    link_gb_s: 25
    shapes: {bf16: [2048, 2048, 13312], fp8: [1280, 4096, 12032]}
    figures:
      - {kind: typical, source: *mamf, values: {matmul_bf16: 794.5, matmul_fp8: 1453.4}}
      - {kind: typical, source: *stream, values: {triad: 4150}}
      - kind: typical
        source: gpukit on one H200, with PyTorch 2.11 and CUDA 13.0
        values:
          {matmul_fp16: 779, matmul_tf32: 428, matmul_fp32: 52.2, matmul_fp64: 64.8,
           gpt2_bf16: 537000, resnet50_fp16: 6095, resnet50_fp32: 3027}
      - kind: peak
        source: *peaks
        values: {matmul_tf32: 494.5, matmul_fp16: 989, matmul_bf16: 989}

  - name: H100 NVL
    pci_ids: ["10de:2321"]
    links: 12
    link_gb_s: 25
    bridged: true
    figures:
      - kind: peak
        source: *lightning
        values:
          {matmul_fp32: 60, matmul_tf32: 417.5, matmul_fp16: 835.5, matmul_bf16: 835.5, matmul_fp8: 1670.5}
      - {kind: peak, source: *lightning, values: {triad: 3938}}

  - name: H200 NVL
    pci_ids: ["10de:233b"]
    figures:
      - kind: peak
        source: *lightning
        values:
          {matmul_fp32: 60, matmul_tf32: 420, matmul_fp16: 840, matmul_bf16: 840, matmul_fp8: 1680}
      - {kind: peak, source: *lightning, values: {triad: 4800}}

  - name: H20
    pci_ids: ["10de:2329", "10de:232c"]
    figures:
      - {kind: peak, source: *titan, values: {matmul_fp16: 148, matmul_bf16: 148}}

  - name: GH200 96GB
    pci_ids: ["10de:2342"]
    figures:
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 67, matmul_tf32: 494.5, matmul_fp16: 989, matmul_bf16: 989, matmul_fp8: 1979}
      - {kind: peak, source: *fluid, values: {triad: 4000}}

  - name: GH200 144GB
    pci_ids: ["10de:2348"]
    figures:
      - {kind: typical, source: *mamf, values: {matmul_bf16: 828.6, matmul_fp8: 1535}}
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 67, matmul_tf32: 494.5, matmul_fp16: 989, matmul_bf16: 989, matmul_fp8: 1979}
      - {kind: peak, source: *peaks, values: {triad: 4800}}

  # Blackwell's published bests took a search for the shape, which is not known here.
  - name: B200
    pci_ids: ["10de:2901"]
    links: 18
    link_gb_s: 50
    figures:
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 74.5, matmul_tf32: 1125, matmul_fp16: 2250, matmul_bf16: 2250, matmul_fp8: 4500}
      - {kind: peak, source: *fluid, values: {triad: 8000}}

  - name: GB200
    pci_ids: ["10de:2941"]
    links: 18
    link_gb_s: 50
    figures:
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 80, matmul_tf32: 1250, matmul_fp16: 2500, matmul_bf16: 2500, matmul_fp8: 5000}
      - {kind: peak, source: *peaks, values: {triad: 8000}}

  - name: B300
    pci_ids: ["10de:3182"]
    links: 18
    link_gb_s: 50
    figures:
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 77, matmul_tf32: 1125, matmul_fp16: 2250, matmul_bf16: 2250, matmul_fp8: 4500}
      - {kind: peak, source: *fluid, values: {triad: 8000}}

  - name: GB300
    pci_ids: ["10de:31c2", "10de:31c3"]
    links: 18
    link_gb_s: 50
    figures:
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 80, matmul_tf32: 1250, matmul_fp16: 2500, matmul_bf16: 2500, matmul_fp8: 5000}

  - name: P100 PCIe 16GB
    pci_ids: ["10de:15f8"]
    figures:
      - {kind: peak, source: *fluid, values: {matmul_fp32: 9.5}}
      - {kind: peak, source: *fluid, values: {triad: 732}}

  - name: P100 PCIe 12GB
    pci_ids: ["10de:15f7"]
    figures:
      - {kind: peak, source: *fluid, values: {matmul_fp32: 9.5}}
      - {kind: peak, source: *fluid, values: {triad: 549}}

  - name: A30
    pci_ids: ["10de:20b7"]
    figures:
      - {kind: peak, source: *fluid, values: {matmul_fp32: 10.3}}
      - {kind: peak, source: *fluid, values: {triad: 933}}

  - name: A40
    pci_ids: ["10de:2235"]
    figures:
      - kind: peak
        source: *llmq
        values:
          {matmul_fp32: 37.4, matmul_tf32: 74.8, matmul_fp16: 149.7, matmul_bf16: 149.7}
      - {kind: peak, source: *fluid, values: {triad: 696}}

  - name: A10
    pci_ids: ["10de:2236"]
    figures:
      - kind: peak
        source: *datasheet
        values:
          {matmul_fp32: 31.2, matmul_tf32: 62.5, matmul_fp16: 125, matmul_bf16: 125}
      - {kind: peak, source: *fluid, values: {triad: 600}}

  - name: A10G
    pci_ids: ["10de:2237"]
    figures:
      - {kind: peak, source: *fluid, values: {triad: 600}}

  - name: L4
    pci_ids: ["10de:27b8"]
    figures:
      - kind: peak
        source: *llmq
        values:
          {matmul_fp32: 30.3, matmul_tf32: 60, matmul_fp16: 121, matmul_bf16: 121, matmul_fp8: 242}
      - {kind: peak, source: *fluid, values: {triad: 300}}

  - name: L40
    pci_ids: ["10de:26b5"]
    figures:
      - kind: peak
        source: *llmq
        values:
          {matmul_fp32: 90.5, matmul_tf32: 90.5, matmul_fp16: 181, matmul_bf16: 181, matmul_fp8: 362}
      - {kind: peak, source: *fluid, values: {triad: 864}}

  - name: RTX A6000
    pci_ids: ["10de:2230"]
    figures:
      - kind: peak
        source: *llmq
        values:
          {matmul_fp32: 38.7, matmul_tf32: 77.4, matmul_fp16: 154.8, matmul_bf16: 154.8}
      - {kind: peak, source: *fluid, values: {triad: 768}}

  - name: RTX 6000 Ada
    pci_ids: ["10de:26b1"]
    figures:
      - kind: peak
        source: *llmq
        values:
          {matmul_fp32: 91.1, matmul_tf32: 182.1, matmul_fp16: 364.2, matmul_bf16: 364.2, matmul_fp8: 728.5}
      - {kind: peak, source: *fluid, values: {triad: 960}}

  - name: RTX PRO 6000
    pci_ids: ["10de:2bb1"]
    figures:
      - kind: peak
        source: *llmq
        values:
          {matmul_fp32: 126, matmul_tf32: 251.9, matmul_fp16: 503.8, matmul_bf16: 503.8, matmul_fp8: 1007.6}
      - {kind: peak, source: *fluid, values: {triad: 1792}}

  - name: RTX PRO 6000 Max-Q
    pci_ids: ["10de:2bb4"]
    figures:
      - kind: peak
        source: *llmq
        values:
          {matmul_tf32: 219.5, matmul_fp16: 438.9, matmul_bf16: 438.9, matmul_fp8: 877.9}

  - name: RTX 3090
    pci_ids: ["10de:2204"]
    figures:
      - kind: peak
        source: *llmq
        values:
          {matmul_fp32: 35.6, matmul_tf32: 35.6, matmul_fp16: 71, matmul_bf16: 71}
      - {kind: peak, source: *fluid, values: {triad: 936}}

  - name: RTX 4090
    pci_ids: ["10de:2684"]
    figures:
      - kind: peak
        source: *llmq
        values:
          {matmul_fp32: 82.6, matmul_tf32: 82.6, matmul_fp16: 165.2, matmul_bf16: 165.2, matmul_fp8: 330.3}
      - {kind: peak, source: *fluid, values: {triad: 1008}}

  - name: RTX 5090
    pci_ids: ["10de:2b85"]
    figures:
      - kind: peak
        source: *llmq
        values:
          {matmul_fp32: 104.9, matmul_tf32: 104.8, matmul_fp16: 209.5, matmul_bf16: 209.5, matmul_fp8: 419}
      - {kind: peak, source: *fluid, values: {triad: 1792}}

  # The published 668 TFLOP/s of bf16 took PyTorch's tuning of each shape, so it is no pass mark.
  - name: MI300X
    pci_ids: ["1002:74a1", "1002:74b5"]
    links: 7
    link_gb_s: 64
    shapes: {bf16: [10240, 15360, 8192]}
    figures:
      - {kind: typical, source: *stream, values: {triad: 3866}}
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 163.4, matmul_tf32: 653.7, matmul_fp16: 1300, matmul_bf16: 1300,
           matmul_fp8: 2610}

  - name: MI325X
    pci_ids: ["1002:74a5", "1002:74b9"]
    links: 7
    link_gb_s: 64
    figures:
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 163.4, matmul_tf32: 653.7, matmul_fp16: 1300, matmul_bf16: 1300, matmul_fp8: 2610}
      - {kind: peak, source: *peaks, values: {triad: 6000}}

  - name: MI355X
    pci_ids: ["1002:75a3"]
    links: 7
    link_gb_s: 76.5
    figures:
      - kind: peak
        source: *peaks
        values:
          {matmul_fp32: 157.3, matmul_fp16: 2500, matmul_bf16: 2500, matmul_fp8: 5000}
      - {kind: peak, source: *fluid, values: {triad: 8000}}

  - name: MI210
    pci_ids: ["1002:740f"]
    figures:
      - {kind: typical, source: *stream, values: {triad: 1225}}
      - {kind: peak, source: *rocm, values: {matmul_fp32: 45.3, matmul_fp16: 181, matmul_bf16: 181}}

  - name: MI250 or MI250X, one die
    pci_ids: ["1002:7408", "1002:740c"]
    figures:
      - {kind: peak, source: *titan, values: {matmul_fp16: 191.5, matmul_bf16: 191.5}}
      - {kind: peak, source: *fluid, values: {triad: 1638}}

  # The RX 7900 XTX, XT and GRE share one id, so their rates are derived.

  - name: W7900
    pci_ids: ["1002:7448", "1002:744a"]
    figures:
      - {kind: peak, source: *datasheet, values: {matmul_fp16: 122.6, triad: 864}}
