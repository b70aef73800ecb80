notebook: scan
name: scan
seed: 7
python: null
command: [sh, -c, 'test {repeat} != 1 -o ! -e hold || (touch held; sleep 600); echo {threads}0{repeat}
    img/s']
axes:
  threads: [1, 2, 4]
env: {}
cwd: '{root}'
jobs: 1
slots: []
layout:
  cpus_per_job: null
  gpus_per_job: null
  smt: true
  pin_cpus: true
  pin_gpus: true
  bind_memory: false
metrics:
  rate:
    regex: (\d+) img/s
    key: null
    time_key: null
    skip: 0
    take: last
    stream: null
    unit: img/s
    better: higher
    agree: null
parser: null
cmsrun:
  config: null
  executable: cmsRun
  events: 10300
  events_per_thread: 0
  events_limit: 0
  resolution: 100
  skip: 300
  threads: '{threads}'
  streams: "0"
timeout: 3600.0
warmup: 1
wait: 0.0
telemetry: true
repeats: 3
csv_files: []
patatrack: null
