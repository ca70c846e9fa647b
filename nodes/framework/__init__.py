"""The base classes of nodes, and their evaluation: requests, fields, caches, digests and analyses."""
