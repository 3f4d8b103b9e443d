"""Read the (configuration, loss) pairs that the parties have submitted."""

from kubetune_core.records import Evaluation
from kubetune_core.state.federation import PAIRS_ADAPTER, get_pairs_blob_name
from kubetune_core.storage import Storage


def read_pairs(storage: Storage, party: str) -> list[Evaluation]:
    """Return the pairs of `party`, best first and with the party as `worker`, or [] if none are stored."""
    content = storage.read_blob(get_pairs_blob_name(party))
    if content is None:
        return []
    return PAIRS_ADAPTER.validate_json(content)
