"""Deals scikit-learn's copy of the Wisconsin breast cancer data out to three files beside this one."""

from pathlib import Path

from sklearn.datasets import load_breast_cancer

bunch = load_breast_cancer(as_frame=True)
table = bunch.data.assign(diagnosis=bunch.target_names[bunch.target])
for number, party in enumerate(["north", "south", "west"]):
    table[number::3].to_csv(Path(__file__).with_name(f"{party}.csv"), index=False)
