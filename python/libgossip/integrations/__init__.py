"""Gossip in place of DDP, in the frameworks `transformers`, `accelerate` and `lightning`.

Each submodule imports its framework, so none is imported here.
"""
