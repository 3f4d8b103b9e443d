"""The search loop: ask a study for a trial, train it, and tell the result, until the search stops."""

from collections.abc import Callable

from kubetune_worker.learners.base import Learner, TrialCancelledError
from kubetune_worker.runtime.trial_runner import TrialRunner
from kubetune_worker.study.study import Study


def run_trials(
    study: Study,
    learner: Learner,
    raise_if_cancelled: Callable[[], None],
    wait_while_idle: Callable[[], None],
) -> None:
    """Return when the search has stopped, or when `raise_if_cancelled` raises TrialCancelledError.

    Args:
        raise_if_cancelled: Called between trials and during training.
        wait_while_idle: Sleeps briefly. Called when no trial may start until other workers finish theirs.
    """
    with study.context.timer.measure_activity("other"):
        try:
            while True:
                raise_if_cancelled()
                if trial := study.ask():
                    with TrialRunner(study.context, learner, raise_if_cancelled) as runner:
                        while not trial.is_finished:
                            result = runner.evaluate_stage(trial, study.get_stopping_criteria(trial))
                            study.tell_result(trial, result)
                elif study.is_running:
                    wait_while_idle()
                else:
                    return
        except TrialCancelledError:
            study.release_trials()
