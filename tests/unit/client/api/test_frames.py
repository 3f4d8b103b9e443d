import pandas as pd

from kubetune.api.frames import write_frame


def test_a_column_whose_type_changes_in_its_last_row_is_written_as_strings(tmp_path):
    frame = pd.DataFrame({"mixed": [1, 2, 3, "x"], 7: pd.Categorical([4, 5, 4, 6]), "n": [1.5, 2, 3, 4]})
    write_frame(frame, tmp_path / "frame.parquet")
    written_frame = pd.read_parquet(tmp_path / "frame.parquet")
    assert written_frame["mixed"].tolist() == ["1", "2", "3", "x"] and written_frame["n"].tolist() == [
        1.5,
        2,
        3,
        4,
    ]
    assert written_frame["7"].dtype == "category"
