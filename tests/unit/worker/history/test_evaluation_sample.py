from kubetune_worker.history import evaluation_sample
from tests.support.objectives import SPACE_2D, compute_quadratic_loss
from tests.support.runs import make_fake_spec
from tests.support.studies import Simulation


def test_the_sample_is_bounded_and_keeps_the_first_best_and_latest_evaluations(monkeypatch):
    for name in ("MAX_FIRST_COUNT", "MAX_BEST_COUNT", "MAX_LATEST_COUNT"):
        monkeypatch.setattr(evaluation_sample, name, 5)
    simulation = Simulation()
    _, evaluations = simulation.run(
        make_fake_spec(space=SPACE_2D, stop={"trials": 60}), compute_quadratic_loss
    )
    best_evaluations = sorted(evaluations, key=lambda evaluation: evaluation.loss)[:5]
    expected_trials = {
        evaluation.trial for evaluation in evaluations[:5] + best_evaluations + evaluations[-5:]
    }
    sample = evaluation_sample.EvaluationSample(simulation.storage, "1")
    for _ in range(2):
        assert sorted(evaluation.trial for evaluation in sample.read_evaluations()) == sorted(expected_trials)
