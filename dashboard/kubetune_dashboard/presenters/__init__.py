"""The parts of a page that depend on the kind of experiment: a single search or a federation."""

from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.presenters.base import Presenter
from kubetune_dashboard.presenters.federation import FederationPresenter


def create_presenter(run: Run) -> Presenter:
    """Return the presenter of `run`. No other code in the dashboard tests the kind of an experiment."""
    if federation := run.summary.federation:
        return FederationPresenter(run, federation)
    return Presenter(run)
