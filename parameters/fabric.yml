# Which node or link is slow? Name the nodes here, or with --hosts, or with --slurm and --nodes.
notebook: fabric
# hosts: gpu[01-16]
all_pairs: false  # true also finds a bad path between two nodes that are not neighbours
margin: 20%       # a pair is slow if it is more than this below the healthy rate
