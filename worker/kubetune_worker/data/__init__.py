"""Load a table into a `Dataset`.

The layers, from top to bottom: `loading`, `validation`, `encoding`, `io`, `parsing`, `memory` and
`fingerprint`, `dataset`.
"""
