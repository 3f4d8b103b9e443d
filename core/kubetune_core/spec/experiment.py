"""The experiment spec. These models define the file format, the CRD and the reference page."""

from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from kubetune_core.errors import InputError, format_suggestion
from kubetune_core.spec.base import Location, Name, Section
from kubetune_core.spec.data import Data, Validation
from kubetune_core.spec.federation import Federation
from kubetune_core.spec.learner import Learner
from kubetune_core.spec.search import Search, Stop
from kubetune_core.spec.space import Space
from kubetune_core.spec.workers import PartyWorkers, Workers

# The other fields define the scores, and are immutable once a run has started.
MUTABLE_FIELDS = ("workers", "stop", "output", "suspend")


class Spec(Section):
    """The specification of a hyperparameter search."""

    data: Data | None = None
    """The training table."""
    validation: Validation = Validation()
    """How rows are split into folds and a holdout."""
    metric: Name | None = None
    """The metric to optimize. The names of scikit-learn's scorers are accepted too.
    Default: auc, logloss or rmse by task, or the metric of the XGBoost objective."""
    learner: Learner = Learner()
    """The model or code to tune."""
    space: Space | None = None
    """The parameters to tune. Replaces the learner's default space."""
    search: Search = Search()
    """The search method."""
    stop: Stop = Stop()
    """The stop rules. Raise a limit to extend a finished run."""
    workers: Workers = Workers()
    """The worker pods or processes."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """The random seed of the splits, the sampler and the learner."""
    suspend: bool = False
    """Stop the workers while this is true. All results are kept."""
    output: Location | None = None
    """A URL, or a path as in `data.source`. A copy of the run directory is written to NAME-UID under it."""
    federation: Federation | None = None
    """Tune for several parties without pooling their rows."""

    @model_validator(mode="after")
    def _validate_sections(self) -> Self:
        if self.federation:
            self._validate_federation(self.federation)
        elif self.workers.parties:
            raise ValueError("workers.parties needs a federation")
        elif self.data and not self.data.source:
            raise ValueError("spec.data.source: is required")
        elif self.learner.needs_data and self.data is None:
            raise ValueError(f"learner {self.learner.type} needs data.source and data.target")
        if not self.learner.needs_data and self.space is None:
            raise ValueError(f"learner {self.learner.type} needs a space")
        if duplicates := sorted(self.learner.params.keys() & (self.space or {})):
            raise ValueError(f"{duplicates[0]!r} is in both learner.params and space; keep one")
        return self

    def _validate_federation(self, federation: Federation) -> None:
        data, validation = self.data or Data(), self.validation
        unsupported_fields = (
            (data.source, "data.source: each party has its own"),
            (data.volume, "data.volume: each party has its own"),
            (self.learner.encoding == "impact", "impact encoding: it would need the parties' targets pooled"),
            (validation.holdout_source, "validation.holdoutSource: each party holds out its own rows"),
            (validation.refit_on_all, "validation.refitOnAll: there is one joint training"),
            (self.stop.converged is True, "stop.converged: true, which needs fold scores; give a tolerance"),
        )
        for is_set, description in unsupported_fields:
            if is_set:
                raise ValueError(f"a federation takes no {description}")
        if unknown_names := sorted(self.workers.parties.keys() - federation.party_names):
            name = unknown_names[0]
            raise ValueError(
                f"workers.parties: there is no party {name!r}; {format_suggestion(name, federation.party_names)}"
            )

    def build_party_spec(self, name: str) -> Spec:
        """Return the spec of the child experiment that party `name` runs on its own rows."""
        if not self.federation:
            raise InputError(f"there is no party {name!r}: the experiment has no federation")
        if name not in self.federation.party_names:
            raise InputError(
                f"there is no party {name!r}; {format_suggestion(name, self.federation.party_names)}"
            )
        index = self.federation.party_names.index(name)
        party, data = self.federation.parties[index], self.data or Data()
        count = self.workers.parties.get(name, PartyWorkers()).count
        data_overrides = {"source": party.source, "volume": party.volume, "read": party.read or data.read}
        worker_overrides: dict[str, Any] = {
            "count": self.workers.count if count is None else count,
            "parties": {},
        }
        return self.model_copy(
            update={
                "data": data.model_copy(update=data_overrides),
                "workers": self.workers.model_copy(update=worker_overrides),
                # Distinct seeds make the parties sample different configurations.
                "seed": (self.seed + index) % 2**31,
                "suspend": False,
                "output": None,
                "federation": None,
            }
        )

    def get_locations(self) -> dict[str, str]:
        """Return every path or URL that the spec reads or writes, by field."""
        locations = {
            "data.source": self.data.source if self.data else None,
            "validation.holdoutSource": self.validation.holdout_source,
            "output": self.output,
        }
        for party in self.federation.parties if self.federation else []:
            locations[f"federation.parties.{party.name}.source"] = party.source
        return {field: location for field, location in locations.items() if location}

    def map_locations(self, convert: Callable[[str], str]) -> Spec:
        """Return a copy in which `convert` is applied to each location of `get_locations`."""

        def convert_field[S: Section](section: S, name: str) -> S:
            location = getattr(section, name)
            return section.model_copy(update={name: convert(location)}) if location else section

        sections: dict[str, Section] = {"validation": convert_field(self.validation, "holdout_source")}
        if self.data:
            sections["data"] = convert_field(self.data, "source")
        if self.federation:
            parties = [convert_field(party, "source") for party in self.federation.parties]
            sections["federation"] = self.federation.model_copy(update={"parties": parties})
        return convert_field(self, "output").model_copy(update=sections)

    def without_locations(self) -> Spec:
        """Return a copy for comparisons in which data is identified by its content, not by its path."""
        return self.map_locations(lambda _: "location")

    def find_differences(self, other: Spec) -> list[str]:
        """Return the paths of the immutable fields whose values differ in `other`."""
        left, right = (spec.model_dump(mode="json", exclude=set(MUTABLE_FIELDS)) for spec in (self, other))
        return _find_differing_paths(left, right, "spec")


def _find_differing_paths(left: Any, right: Any, path: str) -> list[str]:
    if isinstance(left, dict) and isinstance(right, dict):
        return [
            differing_path
            for key in left | right
            for differing_path in _find_differing_paths(left.get(key), right.get(key), f"{path}.{key}")
        ]
    return [] if left == right else [path]


class Metadata(Section):
    model_config = ConfigDict(extra="ignore")

    name: str = Field(pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)
    namespace: Name | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class Experiment(Section):
    """An experiment file, which is also a Kubernetes resource."""

    api_version: Literal["kubetune.dev/v1alpha1"] = "kubetune.dev/v1alpha1"
    kind: Literal["TuningExperiment"] = "TuningExperiment"
    metadata: Metadata
    spec: Spec
    # Present in the output of `kubectl get -o yaml`, which must be valid input.
    status: Any = Field(default=None, exclude=True)
