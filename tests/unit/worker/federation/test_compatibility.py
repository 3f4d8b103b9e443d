import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubetune_core.errors import InputError
from kubetune_worker.data.dataset import Column, Schema
from kubetune_worker.federation.compatibility import merge_schemas

LABEL_LISTS = st.lists(
    st.sampled_from(["red", "Red ", "green", "blue", "1", "1.0"]), unique_by=lambda label: label[0].lower()
)


def merge_label_initials(*label_lists):
    schemas = {
        f"party-{index}": Schema(
            columns=[Column(name="c", kind="category", levels=labels)], target="y", task="regression"
        )
        for index, labels in enumerate(label_lists)
    }
    return [label[0].lower() for label in merge_schemas(schemas).columns[0].levels]


@given(LABEL_LISTS, LABEL_LISTS)
def test_each_label_gets_one_code_in_any_order_of_parties(first_labels, second_labels):
    expected = sorted({label[0].lower() for label in first_labels + second_labels})
    assert merge_label_initials(first_labels, second_labels) == expected
    assert merge_label_initials(second_labels, first_labels) == expected


def test_binary_classes_must_be_equal_for_all_parties():
    classes_by_party = {"a": ["no", "yes"], "b": ["Yes", "NO"], "c": ["0", "1"]}
    schemas = {
        party: Schema(columns=[], target="y", task="binary", classes=classes)
        for party, classes in classes_by_party.items()
    }
    with pytest.raises(InputError, match=r"column 'y' .* for party 'c'"):
        merge_schemas(schemas)
