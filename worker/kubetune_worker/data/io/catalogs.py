"""Read public datasets by name: `sklearn://NAME` and `openml://ID`."""

import os
from collections.abc import Iterator
from http.client import HTTPException
from urllib.error import HTTPError

import pyarrow as pa

from kubetune_core.errors import InputError, KubetuneError, format_suggestion
from kubetune_worker.data.io.batch import Batch
from kubetune_worker.data.io.frames import iter_frame_batches

CATALOG_SCHEMES = ("sklearn://", "openml://")
# These are installed with scikit-learn, and need no download.
_BUNDLED_NAMES = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def read_catalog(location: str) -> Iterator[Batch]:
    scheme, _, name = location.partition("://")
    return _read_bundled(location, name) if scheme == "sklearn" else _read_openml(location, name)


def _read_bundled(location: str, name: str) -> Iterator[Batch]:
    from sklearn import datasets

    if name not in _BUNDLED_NAMES:
        raise InputError(f"there is no data set {location}; {format_suggestion(name, _BUNDLED_NAMES)}")
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    return iter_frame_batches(frame, location, "target")


def _read_openml(location: str, dataset_id: str) -> Iterator[Batch]:
    from sklearn.datasets import fetch_openml
    from sklearn.datasets._openml import OpenMLError

    if not dataset_id.isdecimal():
        raise InputError(f"{location}: expected the data set's numeric ID, as in openml://1461")
    # A pod's home directory may be read-only.
    can_cache = "SCIKIT_LEARN_DATA" in os.environ or os.access(os.path.expanduser("~"), os.W_OK)  # noqa: PTH111
    try:
        # With pandas 3.1 the default parser fails on classes that are numbers, such as {1,2}.
        bunch = fetch_openml(data_id=int(dataset_id), cache=can_cache, parser="liac-arff")
    except (OpenMLError, HTTPError) as error:
        raise InputError(f"cannot read {location}: {error}") from None
    except (OSError, HTTPException, EOFError, ValueError) as error:
        raise KubetuneError(f"cannot download {location}: {error}") from None
    target = bunch.target_names[0] if len(bunch.target_names) == 1 else None
    if bunch.frame is not None:
        return iter_frame_batches(bunch.frame, location, target)
    table = pa.table({target: bunch.target} if target else {})
    batch = Batch(
        table, location, sparse=bunch.data.tocsr(), sparse_names=bunch.feature_names, default_target=target
    )
    return iter([batch])
