<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="smoke" tests="23" failures="0" errors="0" skipped="1" timestamp="2026-12-25T09:18:55">
    <testcase classname="smoke" name="cpu[recommender]">
      <system-out>pass: Passed in 18 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="cpu[convnet]">
      <system-out>pass: Passed in 19 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="cpu[transformer]">
      <system-out>pass: Passed in 19 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="gpu[recommender]">
      <system-out>pass: Passed in 12 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="gpu[convnet]">
      <system-out>pass: Passed in 12 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="gpu[transformer]">
      <system-out>pass: Passed in 13 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="optimiser[SGD]">
      <system-out>pass: Passed in 19 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="optimiser[AdamW]">
      <system-out>pass: Passed in 19 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="optimiser[RMSprop]">
      <system-out>pass: Passed in 19 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="learning-rate[0.005]">
      <system-out>pass: Passed in 18 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="learning-rate[0.03]">
      <system-out>pass: Passed in 18 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="bf16-cpu">
      <system-out>pass: Passed in 19 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="bf16-gpu">
      <system-out>pass: Passed in 22 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="fp16-gpu">
      <system-out>pass: Passed in 21 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="loader-workers">
      <system-out>pass: Passed in 11 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="two-phases">
      <system-out>pass: Passed in 19 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="first-half">
      <system-out>pass: Passed in 19 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="resume">
      <system-out>pass: Passed in 11 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="infer">
      <system-out>pass: Passed in 4.6 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="infer-gpu">
      <system-out>pass: Passed in 5.4 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="two-ranks-cpu">
      <system-out>pass: Passed in 19 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="two-ranks-one-gpu">
      <system-out>pass: Passed in 13 s.</system-out>
    </testcase>
    <testcase classname="smoke" name="two-ranks-two-gpus">
      <skipped message="Skipped: it needs 2 GPUs, and 1 can be used.">skip: Skipped: it needs 2 GPUs, and 1 can be used.</skipped>
    </testcase>
  </testsuite>
</testsuites>
