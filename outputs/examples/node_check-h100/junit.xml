<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="node_check" tests="28" failures="0" errors="0" skipped="2" timestamp="2026-12-25T08:43:35">
    <testcase classname="node_check" name="pci">
      <system-out>pass: Found 1 × 10de:2330.</system-out>
    </testcase>
    <testcase classname="node_check" name="driver">
      <system-out>pass: The NVIDIA driver 580.178.04 (CUDA 13.0) sees 1 × NVIDIA H100 80GB HBM3.</system-out>
    </testcase>
    <testcase classname="node_check" name="driver.ecc">
      <system-out>pass: GPU 0: no uncorrectable ECC errors, and 0 corrected.</system-out>
    </testcase>
    <testcase classname="node_check" name="driver.remap">
      <system-out>pass: GPU 0: no memory remap is pending; none made so far.</system-out>
    </testcase>
    <testcase classname="node_check" name="driver.reset">
      <system-out>pass: GPU 0: no reset is pending.</system-out>
    </testcase>
    <testcase classname="node_check" name="driver.numa">
      <skipped message="GPU 0: no NUMA node is given, as is usual in virtual machines.">skip: GPU 0: no NUMA node is given, as is usual in virtual machines.</skipped>
    </testcase>
    <testcase classname="node_check" name="driver.tenants">
      <system-out>pass: GPU 0: no other process was using it.</system-out>
    </testcase>
    <testcase classname="node_check" name="driver.xid">
      <system-out>pass: The kernel log has no Xid event.</system-out>
    </testcase>
    <testcase classname="node_check" name="container">
      <skipped message="No image was named.">skip: No image was named.</skipped>
    </testcase>
    <testcase classname="node_check" name="framework">
      <system-out>pass: GPU 0: PyTorch 2.11.0+cu130 (CUDA 13.0) sees it, and runs kernels for sm_90.</system-out>
    </testcase>
    <testcase classname="node_check" name="correctness.memory">
      <system-out>pass: GPU 0: 70.5 GiB of memory kept every bit of a random pattern and its inverse.</system-out>
    </testcase>
    <testcase classname="node_check" name="correctness.matmul">
      <system-out>pass: GPU 0: products in bf16, fp16, fp8, tf32, fp32, fp64 match a float64 reference.</system-out>
    </testcase>
    <testcase classname="node_check" name="correctness.copies">
      <system-out>pass: GPU 0: data came back intact from host memory.</system-out>
    </testcase>
    <testcase classname="node_check" name="correctness.repeatability">
      <system-out>pass: GPU 0: the same inputs gave the same bits throughout the load.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.matmul_bf16">
      <system-out>pass: GPU 0: bf16 matmul, burst: 832 TFLOP/s, 105% of a healthy card's 794.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.matmul_fp16">
      <system-out>pass: GPU 0: fp16 matmul, burst: 799 TFLOP/s, 99% of a healthy card's 805.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.matmul_fp8">
      <system-out>pass: GPU 0: fp8 matmul, burst: 1,588 TFLOP/s, 113% of a healthy card's 1,403.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.matmul_tf32">
      <system-out>pass: GPU 0: tf32 matmul, burst: 430 TFLOP/s, 99% of a healthy card's 435.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.matmul_fp32">
      <system-out>pass: GPU 0: fp32 matmul, burst: 52.1 TFLOP/s, 100% of a healthy card's 52.3.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.matmul_fp64">
      <system-out>pass: GPU 0: fp64 matmul, burst: 65.0 TFLOP/s, 100% of a healthy card's 65.1.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.triad">
      <system-out>pass: GPU 0: memory triad: 3,055 GB/s, 103% of a healthy card's 2,970.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.device_to_host">
      <system-out>pass: GPU 0: copy to host: 49.2 GB/s, 78% of the link's raw 63.0.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.host_to_device">
      <system-out>pass: GPU 0: copy from host: 43.0 GB/s, 68% of the link's raw 63.0.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.sustained_bf16">
      <system-out>pass: GPU 0: bf16 matmul, sustained: 730 TFLOP/s, 92% of a healthy card's 794 in a burst.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.link">
      <system-out>pass: GPU 0: PCIe 5 x16 under load.</system-out>
    </testcase>
    <testcase classname="node_check" name="speed.throttling">
      <system-out>pass: GPU 0: no thermal or hardware slowdown.</system-out>
    </testcase>
    <testcase classname="node_check" name="training.resnet50_fp16">
      <system-out>pass: ResNet-50 in fp16: 4,929 images/s on 1 GPU, batch 256, 100% of a healthy card's 4,942 for each. The loss went from 7.09 to 0.06.</system-out>
    </testcase>
    <testcase classname="node_check" name="training.resnet50_fp32">
      <system-out>pass: ResNet-50 in fp32 (with TF32): 2,449 images/s on 1 GPU, batch 128, 100% of a healthy card's 2,456 for each. The loss went from 7.02 to 0.00.</system-out>
    </testcase>
  </testsuite>
</testsuites>
