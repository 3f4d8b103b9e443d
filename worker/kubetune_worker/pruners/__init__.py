"""Pruners decide when an evaluation ends before its last fold or its full budget.

A pruner reads the history and returns picklable criteria. These travel with the evaluation request, also to a
subprocess, where the trainer reports its scores to them and asks whether to stop.
"""
