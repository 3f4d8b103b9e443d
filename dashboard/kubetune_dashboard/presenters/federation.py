"""The presenter of a federation. Each party's search is a child experiment, which has the standard views."""

from typing import override

from markupsafe import Markup

from kubetune_core.experiment.summary import BestTrialSummary
from kubetune_core.federation.summary import FederationSummary
from kubetune_core.state.states import ExperimentState
from kubetune_dashboard.charts.common import BLUE, GREY, Chart, build_bar_chart, build_bar_row
from kubetune_dashboard.components.markup import (
    Tile,
    join_html,
    render_heading,
    render_link,
    render_note,
    render_notice,
    render_table,
    render_tiles,
)
from kubetune_dashboard.components.tables import build_param_rows
from kubetune_dashboard.data.catalog import format_child_name
from kubetune_dashboard.data.runs import Run
from kubetune_dashboard.formatting import (
    MISSING_VALUE,
    format_budget,
    format_budget_cell,
    format_count,
    format_duration,
    format_holdout_label,
    format_number,
    format_score_label,
)
from kubetune_dashboard.presenters.base import Overview, Presenter, ResultRow, RunUrlFinder

SURFACE_DESCRIPTIONS = {
    "sgm": "one forest on all pairs",
    "sgm+u": "that forest, plus its uncertainty",
    "mplm": "the worst of the parties' forests",
    "aplm": "the mean of the parties' forests",
}


class FederationPresenter(Presenter):
    def __init__(self, run: Run, federation: FederationSummary) -> None:
        super().__init__(run)
        self._federation = federation

    @override
    def build_overview(self, find_run_url: RunUrlFinder) -> Overview:
        return Overview(
            tiles=self._render_tiles(),
            child_table=render_heading("Parties") + self._render_party_table(find_run_url),
            child_chart=self._build_party_chart(),
            details=render_heading("Surfaces") + self._render_surface_table(),
        )

    @override
    def _render_progress_notice(self) -> Markup:
        if self.run.experiment.is_terminal:
            return super()._render_progress_notice()
        if self.run.summary.state == ExperimentState.FINISHING:
            return render_notice("info", "The searches are over, and the parties are concluding.")
        return Markup()

    @override
    def _describe_score(self) -> str:
        return f"predicted by {self._federation.surface.upper()} for one party's rows"

    @override
    def _build_trial_row(self, best: BestTrialSummary) -> ResultRow:
        # The configuration is the minimum of a loss surface, so it has no trial number.
        return ResultRow(
            "Budget", format_budget(self.run.summary, best.budget) if best.budget else MISSING_VALUE
        )

    def _render_tiles(self) -> Markup:
        summary, federation = self.run.summary, self._federation
        submitters = [party for party in federation.parties if party.pairs]
        pair_count = sum(party.pairs for party in submitters)
        byte_count = sum(party.pair_bytes for party in submitters)
        done_text = f"{len(submitters)} of {len(federation.parties)}"
        holdout = summary.best.holdout if summary.best else None
        return render_tiles(
            [
                Tile(format_holdout_label(summary), format_number(holdout), "the parties' mean"),
                Tile("Parties done", done_text, f"{len(federation.absent)} absent"),
                Tile("Configurations", f"{summary.trials:,}", f"in {format_duration(summary.seconds)}"),
                Tile("Pairs sent", f"{pair_count:,}", format_count(byte_count, "byte")),
                Tile("Heterogeneity", format_number(federation.heterogeneity), "1 if the parties are alike"),
            ]
        )

    def _render_party_table(self, find_run_url: RunUrlFinder) -> Markup:
        """Render a row for each party, followed by the error messages of the parties that failed."""
        summary = self.run.summary
        header = [
            "Party",
            "State",
            "Workers",
            "Configurations",
            "Pairs sent",
            f"Best {format_score_label(summary)}",
            f"{format_holdout_label(summary)}, joint",
            "Alone",
        ]
        rows, notices = [], []
        for party in self._federation.parties:
            url = find_run_url(format_child_name(self.run.name, party.name))
            rows.append(
                [
                    render_link(party.name, url) if url else party.name,
                    party.state,
                    *(f"{count:,}" for count in (party.workers_alive, party.trials, party.pairs)),
                    *map(format_number, (party.score, party.holdout, party.holdout_alone)),
                ]
            )
            if party.message:
                notices.append(render_notice("error", f"Party {party.name}: {party.message}"))
        return render_table("Parties", header, rows) + join_html(notices)

    def _render_surface_table(self) -> Markup:
        minima = self._federation.choices
        if not minima:
            return render_note("They are fitted once the parties have sent their pairs.")
        header = [""]
        for minimum in minima:
            name = minimum.surface.upper()
            header.append(f"{name} (chosen)" if minimum.surface == self._federation.surface else name)
        score_label = f"Predicted {format_score_label(self.run.summary)}"
        rows = [
            ["Minimises", *(SURFACE_DESCRIPTIONS[minimum.surface] for minimum in minima)],
            [score_label, *(format_number(minimum.score) for minimum in minima)],
            *build_param_rows(self.run.space, [minimum.params for minimum in minima]),
            ["(budget)", *(format_budget_cell(minimum.budget) for minimum in minima)],
        ]
        return render_table("Surfaces", header, rows)

    def _build_party_chart(self) -> Chart:
        rows = []
        for party in self._federation.parties:
            color = GREY if party.name in self._federation.absent else BLUE
            rows.append(build_bar_row(party.name, party.trials, f"{party.trials:,}", color))
        return build_bar_chart("Configurations by party", "Each on its own rows", 70 + 28 * len(rows), rows)
