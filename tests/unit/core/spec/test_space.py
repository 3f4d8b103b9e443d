import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubetune_core.errors import InputError
from kubetune_core.spec import parse_spec
from kubetune_core.spec.space import sort_topologically


def make_choice(*parents):
    return {"type": "choice", "values": ["on", "off"], "when": {parent: ["on"] for parent in parents}}


def parse_space(space):
    return parse_spec({"data": {"source": "x.csv"}, "space": space}).space


@given(st.permutations("abcdef"), st.data())
def test_parameters_are_sorted_by_depth_and_then_by_name(names, data):
    space, depths = {}, {}
    for name in names:
        parents = data.draw(st.sets(st.sampled_from(list(space)))) if space else set()
        space[name] = make_choice(*parents)
        depths[name] = 1 + max((depths[parent] for parent in parents), default=0)
    assert sort_topologically(parse_space(space)) == sorted(names, key=lambda name: (depths[name], name))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"a": make_choice("b"), "b": make_choice("a"), "c": make_choice("a")}, "cycle: a -> b -> a$"),
        ({"a": make_choice("a")}, "cycle: a -> a$"),
        (
            {"a": make_choice("kinb"), "kind": make_choice()},
            "'kinb', which is not tuned; did you mean 'kind'",
        ),
        (
            {"x": make_choice("kind"), "kind": {"type": "choice", "values": ["a", "b"]}},
            r"x\.when\.kind: 'on' is not a value of parameter 'kind'; expected one of \['a', 'b'\]",
        ),
        (
            {"x": make_choice("depth"), "depth": {"type": "int", "low": 1, "high": 9, "step": 2}},
            "expected a value of type int from 1 to 9 in steps of 2",
        ),
    ],
)
def test_invalid_condition_is_rejected(space, message):
    with pytest.raises(InputError, match=message):
        parse_space(space)
