# A long check for new or suspect hardware: faults of cooling and memory need time to show.
# It takes a little over an hour.
notebook: node_check
memory_fraction: 95%
memory_passes: 200
burn_in: 1h
timeout: 2h
training: {steps: 2000, lstm: true}
