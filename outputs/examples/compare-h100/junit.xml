<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="compare_tf32" tests="3" failures="1" errors="0" skipped="1" timestamp="2026-12-25T08:59:35">
    <testcase classname="compare" name="speed">
      <system-out>pass: tf32-again is equivalent (-0.1%, from -0.3 to +0.1%), against tf32.</system-out>
    </testcase>
    <testcase classname="compare" name="speed">
      <failure message="no-tf32 is 55.0% slower (54.7 to 55.3%), against tf32.">fail: no-tf32 is 55.0% slower (54.7 to 55.3%), against tf32. See what differs between the stacks, and profile this point in both.</failure>
    </testcase>
    <testcase classname="compare" name="versions">
      <skipped message="Every version that could be read is the same in all stacks.">skip: Every version that could be read is the same in all stacks.</skipped>
    </testcase>
  </testsuite>
</testsuites>
