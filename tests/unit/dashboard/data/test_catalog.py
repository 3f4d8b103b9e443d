from kubetune_dashboard.data.catalog import DirectoryCatalog, count_root_experiments, format_child_name


def test_directories_with_the_same_name_get_unique_names(tmp_path):
    paths = [tmp_path / "x/run", tmp_path / "y/run/run.db", tmp_path / "x/../x/run"]
    assert list(DirectoryCatalog(paths).list_locations()) == ["x/run", "y/run"]


def test_a_parent_and_its_children_count_as_one_experiment():
    assert count_root_experiments(["fed", format_child_name("fed", "north"), "bank"]) == 2
