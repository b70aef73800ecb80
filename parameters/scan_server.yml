# The most requests a second that a server gives with its p99 under 50 ms. It runs anywhere.
# Copy it, and put in your own server and load generator. docs/services.md explains every parameter.
notebook: scan
services:
  server:
    command: ["{python}", -m, http.server, "{port}", --bind, 127.0.0.1,
              --directory, "{workloads}", --protocol, HTTP/1.1]
    ready: {port: "{port}"}
    per: point
# A load generator that needs nothing installed. docs/services.md shows wrk and ab in its place.
command:
  - "{python}"
  - -c
  - |
    import concurrent.futures, http.client, json, statistics, time

    def client(_):
        connection, answers = http.client.HTTPConnection("127.0.0.1", {port}), []
        while time.monotonic() < began + 1:
            asked = time.monotonic()
            connection.request("HEAD", "/")
            with connection.getresponse() as response:
                answers.append((time.monotonic() - asked, response.status))
        return answers

    began = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor({clients}) as pool:
        answers = sum(pool.map(client, range({clients})), [])
    times_ms = [1000 * seconds for seconds, _ in answers]
    print(json.dumps({
        "rate": len(answers) / (time.monotonic() - began),
        "p99": statistics.quantiles(times_ms, n=100, method="inclusive")[98],
        "errors": sum(status != 200 for _, status in answers),
    }))
axes:
  clients: [1, 2, 8, 32]
repeats: 3
timeout: 1min
metrics:
  throughput: {key: rate, unit: req/s}
  p99: {key: p99, unit: ms, better: lower, max: 50}
  errors: {key: errors, unit: requests, better: lower, max: 0}
