<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="scan" tests="2" failures="0" errors="0" skipped="0" timestamp="2026-12-25T08:47:38">
    <testcase classname="scan" name="repeats">
      <system-out>pass: 18 repeats at 6 points, and all gave a measurement.</system-out>
    </testcase>
    <testcase classname="scan" name="best">
      <system-out>pass: The throughput is best at threads=12: 1,765 ev/s (95%: 1,673 to 1,856). No cheaper point is within 5% of it.</system-out>
    </testcase>
  </testsuite>
</testsuites>
