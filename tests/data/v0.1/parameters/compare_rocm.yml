# Two CMSSW workflows under two ROCm releases, on 15 cores and one AMD GPU.
# Each set-up script does `cmsenv` in a release that was built against its ROCm.
notebook: compare
stacks:  # the first is the baseline
  rocm-7.0.2:
    setup: rocm-7.0.2/env.sh
    env: {ROCM_PATH: /opt/rocm-7.0.2}
  rocm-7.1.0:
    setup: rocm-7.1.0/env.sh
    env: {ROCM_PATH: /opt/rocm-7.1.0}
    # Or in a container:
    # prefix: [apptainer, exec, --rocm, "{root}/rocm-7.1.0.sif"]
workloads:
  pixel: {cmsrun: {config: pixel.py, events: 10300, resolution: 10}}
  hcal: {cmsrun: {config: hcal.py, events: 10300, resolution: 10}}
axes:
  threads: [4, 16]
slots: ["cpus=1-15:amd=0"]
margin: 2%
wait: 10s
timeout: 1h
