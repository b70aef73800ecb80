<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="transfer" tests="5" failures="0" errors="0" skipped="1" timestamp="2026-12-25T09:32:21">
    <testcase classname="transfer" name="place">
      <skipped message="Both ranks ran on host, so this says nothing of a network between nodes.">skip: Both ranks ran on host, so this says nothing of a network between nodes. To test two nodes, give a `launcher` that puts one rank on each.</skipped>
    </testcase>
    <testcase classname="transfer" name="gpu-to-host">
      <system-out>pass: From NVIDIA H200 on rank 0 to host memory on rank 1, by gloo over lo, staged through pinned memory: 2.08 GB/s at 1 MiB; latency 75.3 µs at 4 KiB. All 6.2 GiB that were timed arrived intact. The bottleneck is the network or its transport: PCIe alone carries 55.2 GB/s, and host to host 2.36.</system-out>
    </testcase>
    <testcase classname="transfer" name="host-to-gpu">
      <system-out>pass: From host memory on rank 1 to NVIDIA H200 on rank 0, by gloo over lo, staged through pinned memory: 1.93 GB/s at 1 MiB; latency 109 µs at 4 KiB. All 6.4 GiB that were timed arrived intact. The bottleneck is the network or its transport: PCIe alone carries 39.8 GB/s, and host to host 2.36.</system-out>
    </testcase>
    <testcase classname="transfer" name="gpu-to-gpu">
      <system-out>pass: From NVIDIA H200 on rank 0 to the same GPU on rank 1, by gloo over lo, staged through pinned memory: 2.39 GB/s at 64 MiB; latency 151 µs at 4 KiB. All 7.6 GiB that were timed arrived intact. The bottleneck is the network or its transport: PCIe alone carries 36.4 GB/s, and host to host 2.36.</system-out>
    </testcase>
    <testcase classname="transfer" name="host-to-host">
      <system-out>pass: From host memory on rank 0 to host memory on rank 1, by gloo over lo, direct: 2.36 GB/s at 64 MiB; latency 51.7 µs at 4 KiB. All 6.8 GiB that were timed arrived intact.</system-out>
    </testcase>
  </testsuite>
</testsuites>
