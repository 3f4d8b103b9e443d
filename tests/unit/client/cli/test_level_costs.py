from kubetune.cli.level_costs import format_level_costs
from kubetune_core.spec.search import Search


def test_the_estimate_scales_with_rows_seeds_and_workers():
    assert format_level_costs(Search(algorithm="agile"), 4, 10)[1].endswith(
        "about 4s; limit 30.0s, room for about 30 trials"
    )
    # 0.4 + 1.5 / 3 + 5 / 9
    assert "takes 1.46 full evaluations" in format_level_costs(Search(level_preset="standard"), 1, None)[-1]
