"""The parts of the progress display and of the report that differ between a single search and a federation.

`get_layout` is the console's one dispatch on the kind of experiment.
"""

from abc import ABC, abstractmethod
from typing import override

from kubetune.console.formatting import format_configuration, format_number
from kubetune_core.experiment.summary import Summary
from kubetune_core.federation.summary import FederationSummary
from kubetune_core.spec.learner import get_loss_sign
from kubetune_core.state.states import ExperimentState


class Layout(ABC):
    # What happens in the state Finishing.
    finishing_activity: str

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._metric = summary.metric or "score"

    @abstractmethod
    def is_data_profile_complete(self) -> bool:
        """Return whether `summary.data`, if it is set, describes all the data."""

    @abstractmethod
    def format_status(self) -> str | None:
        """Return one phrase about the search so far, or None if there is nothing to report yet."""

    @abstractmethod
    def format_table(self) -> list[str]:
        """Return the lines of a table of the stages or the parties."""

    @abstractmethod
    def format_result(self) -> list[str]:
        """Return the lines that describe the best configuration and its scores."""


class SingleSearchLayout(Layout):
    finishing_activity = "refitting the best trial"

    @override
    def is_data_profile_complete(self) -> bool:
        return True

    @override
    def format_status(self) -> str | None:
        if (best := self._summary.best) is None:
            return None
        status = f"best {self._metric} {format_number(best.score)}"
        return status if best.holdout is None else f"{status}, holdout {format_number(best.holdout)}"

    @override
    def format_table(self) -> list[str]:
        stages = self._summary.stages
        uses_levels = any(stage.data_fraction < 1 or stage.seeds > 1 for stage in stages)
        level_header = "    Data  Seeds" if uses_levels else ""
        lines = [f"Stage   Budget{level_header}  Evaluations  Mean time"]
        for stage in stages:
            level = f"{stage.data_fraction:8.0%}{stage.seeds:7}" if uses_levels else ""
            mean_time = f"{stage.mean_seconds:.3f}s" if stage.evaluations else "-"
            lines.append(
                f"{stage.stage:5}{stage.budget or '-':>9}{level}{stage.evaluations:13,}{mean_time:>11}"
            )
        return lines

    @override
    def format_result(self) -> list[str]:
        summary, metric = self._summary, self._metric
        if (best := summary.best) is None:
            return []
        lines = [f"Best     {format_configuration(best.params, best.budget)}"]
        if best.holdout is None:
            return [*lines, f"Score    {metric} {format_number(best.score)}"]
        lines.append(
            f"Holdout  {metric} {format_number(best.holdout)}{_format_interval(best.holdout_interval)}"
        )
        if baseline := summary.baseline:
            gain = get_loss_sign(summary.direction) * (baseline.holdout - best.holdout)
            owner = summary.display.baseline_owner or "the learner's"
            lines.append(
                f"         {owner} defaults score {format_number(baseline.holdout)} on the same rows: "
                f"a gain of {gain:+.3g}{_format_interval(baseline.gain_interval)}"
            )
        lines.append(
            f"CV       {metric} {format_number(best.score)} (optimistic: it selected the best trial)"
        )
        return lines


class FederationLayout(Layout):
    finishing_activity = "aggregating"

    def __init__(self, summary: Summary, federation: FederationSummary) -> None:
        super().__init__(summary)
        self._federation = federation

    @override
    def is_data_profile_complete(self) -> bool:
        # The parties are still joining.
        return self._summary.state != ExperimentState.PENDING

    @override
    def format_status(self) -> str | None:
        return ", ".join(f"{party.name} {party.state.lower()}" for party in self._federation.parties)

    @override
    def format_table(self) -> list[str]:
        parties = self._federation.parties
        width = max(len("Party"), *(len(party.name) for party in parties))
        return [f"{'Party':{width}}  State      Configurations  Best CV   Holdout: joint     alone"] + [
            f"{party.name:{width}}  {party.state:11}{party.trials:14,}{format_number(party.score):>9}"
            f"{format_number(party.holdout):>17}{format_number(party.holdout_alone):>10}"
            for party in parties
        ]

    @override
    def format_result(self) -> list[str]:
        federation = self._federation
        lines = [
            f"{minimum.surface.upper():8} {format_configuration(minimum.params, minimum.budget)}; "
            f"predicts {format_number(minimum.score)}"
            for minimum in federation.choices
        ]
        if federation.heterogeneity:
            lines.append(
                f"Heterogeneity {federation.heterogeneity:.3f}: the parties' highest best score over their lowest"
            )
        if lines:
            lines.append("")
        if best := self._summary.best:
            configuration = format_configuration(best.params, best.budget)
            lines.append(f"Best     {configuration} (by {federation.surface.upper()})")
            if best.holdout is not None:
                lines.append(
                    f"Holdout  {self._metric} {format_number(best.holdout)}, the parties' mean by rows"
                )
        return lines


def get_layout(summary: Summary) -> Layout:
    if summary.federation:
        return FederationLayout(summary, summary.federation)
    return SingleSearchLayout(summary)


def _format_interval(interval: tuple[float, float] | None) -> str:
    return f" (95% interval {interval[0]:.4g} to {interval[1]:.4g})" if interval else ""
