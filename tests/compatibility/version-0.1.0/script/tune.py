import sys

import kubetune

OPTIMUM = 2


def compute_loss(trial):
    return (trial.params["x"] - OPTIMUM) ** 2


space = {"x": kubetune.Float(-5, 5)}
kubetune.tune(compute_loss, space=space, algorithm="random", trials=int(sys.argv[1]), out="run")
