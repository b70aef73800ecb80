# Which node is the odd one out, and on which night did things change? See docs/history.md.
notebook: history
runs: [outputs]  # folders, searched recursively for runs of any notebook
