from kubetune_worker.data.parsing.names import deduplicate_names


def test_blank_and_repeated_names_get_unused_suffixes():
    names = deduplicate_names(["a", "a.2", " a", "", "a", "a.1"])
    assert names == ["a", "a.2", "a.1", "Unnamed: 3", "a.3", "a.1.1"]


def test_many_repeats_take_linear_time():
    # A quadratic algorithm would exceed the test timeout.
    assert deduplicate_names(["a"] * 100_000)[-1] == "a.99999"
