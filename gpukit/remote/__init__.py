"""Reaching other machines, through ssh or any other command that can start a shell there.

`route` says how, `fanout` is this machine's end of the connections, and `channel` is a host's.
"""
