# The most tokens a second that vLLM gives with its first token within a second, against concurrency.
# Its metrics have been tried on output of `vllm bench serve`. It has not run against vLLM itself.
# Put in your model and your bounds. docs/services.md explains every parameter.
notebook: scan
services:
  server:
    # Every repeat sends the same prompts, which a prefix cache would answer too quickly.
    command: [vllm, serve, "{model}", --host, 127.0.0.1, --port, "{port}", --no-enable-prefix-caching]
    ready: {url: "http://127.0.0.1:{port}/health"}
    timeout: 20min
    per: run  # with several models, write `point`
command: [vllm, bench, serve, --model, "{model}", --port, "{port}", --max-concurrency, "{clients}",
          --dataset-name, random, --random-input-len, "512", --random-output-len, "128",
          --ignore-eos, --num-prompts, "256"]
axes:
  model: [Qwen/Qwen2.5-0.5B-Instruct]
  clients: [1, 4, 16, 64, 128]
repeats: 3
timeout: 30min
metrics:
  throughput: {regex: '^Output token throughput \(tok/s\):\s+{number}', unit: tok/s}
  ttft_p99: {regex: '^P99 TTFT \(ms\):\s+{number}', unit: ms, better: lower, max: 1000}
  tpot_p99: {regex: '^P99 TPOT \(ms\):\s+{number}', unit: ms, better: lower, max: 50}
  # It exits 0 though requests have failed. This must equal --num-prompts.
  answered: {regex: '^Successful requests:\s+{number}', unit: requests, min: 256}
