"""Softmax regression by gradient descent, as a stand-in for any training loop of your own."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

# At the top, so that it runs once for each worker and not once for each trial.
images, digits = load_digits(return_X_y=True)
train, valid, train_digits, valid_digits = train_test_split(images / 16, digits, random_state=0)


def predict_probabilities(rows, weights):
    scores = rows @ weights
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def objective(trial):
    params, state = trial.params, trial.state
    # A promoted trial finds its state as it left it, and trains only the epochs that are new.
    weights = state.setdefault("weights", np.zeros((64, 10)))
    velocity = state.setdefault("velocity", np.zeros((64, 10)))
    for _ in range(state.get("epochs", 0), trial.budget):
        errors = predict_probabilities(train, weights) - np.eye(10)[train_digits]
        velocity *= params.get("momentum", 0)
        velocity -= params["rate"] * (train.T @ errors / len(train) + params["decay"] * weights)
        weights += velocity
    state["epochs"] = trial.budget
    np.save(trial.folder / "weights.npy", weights)
    return -np.log(predict_probabilities(valid, weights)[np.arange(len(valid)), valid_digits] + 1e-15).mean()
