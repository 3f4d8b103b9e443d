from tests.support.objectives import SPACE_2D, compute_quadratic_loss
from tests.support.runs import make_fake_learner, make_fake_spec, run_workers


def test_concurrent_adbo_workers_report_their_surrogate_and_acquisition_time(store_address):
    spec = make_fake_spec("adbo", SPACE_2D, {"adbo": {"startPoints": 4}}, stop={"trials": 12})
    learner_class = make_fake_learner(compute_quadratic_loss)
    summary, evaluations = run_workers(store_address, spec, workers=3, create_learner=learner_class)
    assert summary.state == "Succeeded"
    assert len({str(evaluation.params) for evaluation in evaluations}) == 12
    assert summary.time_shares["surrogate"] > 0 and summary.time_shares["acquisition"] > 0
