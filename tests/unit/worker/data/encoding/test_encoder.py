"""`TableEncoder.transform` applies the decisions of `fit`, whatever the new rows look like."""

import numpy as np
import pandas as pd
import pytest

from kubetune_core.spec.data import ReadOptions
from kubetune_worker.data.dataset import Schema
from kubetune_worker.data.encoding.encoder import TableEncoder
from kubetune_worker.data.io.frames import iter_frame_batches
from kubetune_worker.data.io.table import Table
from tests.support.data_samples import load_source

FRAME = pd.DataFrame(
    {
        "code": ["1", "2", "x", "y"] * 6,
        "price": ["1.234,5", "2.500", "7,25"] * 8,
        "day": ["01/02/2024", "31/01/2024", "03/04/2024"] * 8,
        "mass": ["1 kg", "2 kg", "3 kg", "4 lb"] * 6,
        "race_time": ["59:30", "1:02:03", "12:10"] * 8,
        "tiny": np.arange(24) % 5 * 1e-50,
        "y": [0, 0, 1, 1, 0, 1, 1, 0] * 3,
    }
)


@pytest.fixture(scope="module")
def dataset():
    return load_source(FRAME)


@pytest.mark.parametrize("row", range(4))
def test_a_single_row_is_encoded_as_in_training_from_the_saved_schema(dataset, row):
    encoder = TableEncoder(Schema.model_validate_json(dataset.schema.model_dump_json()))
    table = Table(iter_frame_batches(FRAME[row : row + 1], "frame"), "frame", ReadOptions())
    np.testing.assert_array_equal(encoder.transform(table, warn=pytest.fail), dataset.features[[row]])
