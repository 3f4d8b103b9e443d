def compute_loss(trial):
    (trial.folder / "x.txt").write_text(str(trial.params["x"]))
    return (trial.params["x"] - 2) ** 2
