# Which node is the odd one out, and on which night did things change? See docs/history.md.
notebook: history
runs: [outputs]  # folders, searched recursively for runs of any notebook
# hosts: gpu[01-20]  # the nodes that must have reported
# max_age: 2d  # an older run drains no node, and is no report
