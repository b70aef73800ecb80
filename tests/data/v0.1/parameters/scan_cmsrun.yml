# A CMSSW configuration over 1 to 32 threads, on 15 cores and one AMD GPU. Run `cmsenv` first.
# Unlike `gpukit scan`, this visits every point in each round, so drift cannot look like a trend.
notebook: scan
cmsrun:
  config: hlt.py
  events: 10300
  resolution: 10
  skip: 300
  threads: "{threads}"
  streams: 0  # as many as threads
axes:
  threads: [1, 2, 4, 8, 16, 24, 32]
slots: ["cpus=1-15:amd=0"]
repeats: 4
warmup: 0  # set to 1 if the input files are not cached yet
wait: 10s
timeout: 2h
# Earlier scans by patatrack-scripts, to draw on the same chart:
# csv_files: [scan/hlt.csv]
