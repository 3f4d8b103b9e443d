"""Federated tuning by FLoRA (Zhou et al. 2023).

Each party searches its own rows in a child experiment. The aggregator selects one configuration from their
results, and the parties train it together. `services.create_service` is the entry point.
"""
