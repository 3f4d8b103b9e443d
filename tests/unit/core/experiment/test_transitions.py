"""Every event in every state."""

from typing import get_args

import pytest

from kubetune_core.experiment.transitions import (
    Event,
    ExperimentFailed,
    FinalizationSucceeded,
    SearchStarted,
    SearchStopped,
    SpecApplied,
    transition,
)
from kubetune_core.spec import parse_spec
from kubetune_core.state.experiment import ExperimentRecord, FinalResult
from kubetune_core.state.federation import FederationState
from kubetune_core.state.states import ExperimentState, StopReason

COMMON_FIELDS = {"stop": {"time": "1.1h"}, "output": "old"}
SPEC_FIELDS = {
    "single": COMMON_FIELDS | {"data": {"source": "x.csv"}},
    "federation": COMMON_FIELDS
    | {"federation": {"parties": [{"name": name, "source": f"{name}.csv"} for name in "ab"]}},
}
GENERATION = 5

# The state and the stop reason before the event.
INITIAL_STATES = {
    "pending": ("Pending", None),
    "running": ("Running", None),
    "finishing": ("Finishing", "TimeLimit"),
    "interrupting": ("Finishing", "Interrupted"),
    "succeeded": ("Succeeded", "TimeLimit"),
    "interrupted": ("Succeeded", "Interrupted"),
    "failed": ("Failed", "BadInput"),
    "output failed": ("Failed", "OutputFailed"),
}
SEARCHING = ("pending", "running")
FINISHING = ("finishing", "interrupting")
STOPPED = (*FINISHING, "succeeded", "interrupted", "failed", "output failed")
# The state, the stop reason and the generation after the event.
REOPENED = ("Pending", None, GENERATION + 1)
STOPPED_BY_SCORE = ("Finishing", "ScoreReached", GENERATION)

# By event and initial state. A combination that is not listed leaves all three values unchanged.
SINGLE_SEARCH_TABLE = {
    "start": {"pending": ("Running", None, GENERATION)},
    "stop": dict.fromkeys(SEARCHING, STOPPED_BY_SCORE),
    "stop in this generation": dict.fromkeys(SEARCHING, STOPPED_BY_SCORE),
    "stop in an earlier generation": {},
    "succeed": {
        "finishing": ("Succeeded", "TimeLimit", GENERATION),
        "interrupting": ("Succeeded", "Interrupted", GENERATION),
    },
    "fail": dict.fromkeys(SEARCHING + FINISHING, ("Failed", "NoResult", GENERATION)),
    "same spec": {},
    "same time limit in other units": {},
    "new worker count": {},
    "retry": dict.fromkeys(("interrupting", "interrupted", "failed", "output failed"), REOPENED),
    "new stop rules": {
        "running": ("Running", None, GENERATION + 1),
        **dict.fromkeys(("pending", *STOPPED), REOPENED),
    },
    "new output": {
        "succeeded": ("Finishing", "TimeLimit", GENERATION),
        "interrupted": ("Finishing", "Interrupted", GENERATION),
        "output failed": REOPENED,
    },
    "no output": {"output failed": REOPENED},
}
# A federation restarts on any new stop rules, and retries its output without its parties.
FEDERATION_TABLE = SINGLE_SEARCH_TABLE | {
    "new stop rules": dict.fromkeys(INITIAL_STATES, REOPENED),
    **{
        event_name: SINGLE_SEARCH_TABLE[event_name] | {"output failed": ("Finishing", "Quorum", GENERATION)}
        for event_name in ("retry", "new output", "no output")
    },
}
TABLES = {"single": SINGLE_SEARCH_TABLE, "federation": FEDERATION_TABLE}


def make_record(kind, initial_state):
    state, stop_reason = INITIAL_STATES[initial_state]
    return ExperimentRecord(
        name="test",
        uid="uid",
        spec=parse_spec(SPEC_FIELDS[kind]),
        spec_generation=GENERATION,
        base_dir=".",
        state=state,
        stop_reason=stop_reason,
        message="an earlier message" if stop_reason else None,
        final_result=FinalResult(model_artifact="model"),
        federation_state=FederationState(final_stop_reason="Quorum" if kind == "federation" else None),
    )


def make_events(kind):
    def make_spec_event(retry=False, **fields):
        return SpecApplied(parse_spec(SPEC_FIELDS[kind] | fields), "/new", retry)

    return {
        "start": SearchStarted(),
        "stop": SearchStopped(StopReason.SCORE_REACHED),
        "stop in this generation": SearchStopped(StopReason.SCORE_REACHED, generation=GENERATION),
        "stop in an earlier generation": SearchStopped(StopReason.SCORE_REACHED, generation=GENERATION - 1),
        "succeed": FinalizationSucceeded(),
        "fail": ExperimentFailed(StopReason.NO_RESULT, "every trial failed"),
        "same spec": make_spec_event(),
        "same time limit in other units": make_spec_event(stop={"time": "66m"}),
        "new worker count": make_spec_event(workers={"count": 7}),
        "retry": make_spec_event(retry=True),
        "new stop rules": make_spec_event(stop={"time": "2h"}),
        "new output": make_spec_event(output="new"),
        "no output": make_spec_event(output=None),
    }


def test_table_covers_every_state_and_event_type():
    assert {state for state, _ in INITIAL_STATES.values()} == set(ExperimentState)
    assert {type(event) for event in make_events("single").values()} == set(get_args(Event.__value__))


@pytest.mark.parametrize("initial_state", INITIAL_STATES)
@pytest.mark.parametrize("kind", TABLES)
def test_transition_matches_the_table_and_is_idempotent(kind, initial_state):
    record = make_record(kind, initial_state)
    unchanged = (*INITIAL_STATES[initial_state], GENERATION)
    for event_name, event in make_events(kind).items():
        result = transition(record, event)
        expected = TABLES[kind][event_name].get(initial_state, unchanged)
        assert (result.state, result.stop_reason, result.spec_generation) == expected, event_name
        assert transition(result, event) == result, event_name
        assert ExperimentRecord.from_json(result.to_json(), result.version) == result, event_name
        if isinstance(event, SpecApplied):
            assert (result.spec, result.base_dir) == (event.spec, "/new"), event_name
        elif expected == unchanged:
            assert result == record, event_name


def test_reopening_clears_the_message_and_the_federation_state_but_keeps_the_result():
    record = make_record("federation", "failed")
    reopened = transition(record, make_events("federation")["retry"])
    assert (reopened.message, reopened.federation_state) == (None, FederationState())
    assert reopened.final_result == record.final_result


def test_stop_decision_is_discarded_after_the_rules_change_and_change_back():
    record, events = make_record("single", "running"), make_events("single")
    for event_name in ("new stop rules", "same spec", "stop in this generation"):
        record = transition(record, events[event_name])
    assert record.state == ExperimentState.RUNNING


def test_stopping_and_failing_store_their_messages():
    stopped = transition(make_record("single", "running"), SearchStopped(StopReason.PLATEAU, "no gain"))
    failed = transition(stopped, ExperimentFailed(StopReason.REFIT_FAILED, "out of memory"))
    assert (stopped.message, failed.message) == ("no gain", "out of memory")
