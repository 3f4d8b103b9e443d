import pytest

from kubetune_core.errors import InputError
from kubetune_core.spec import parse_spec
from tests.support.federation import make_federated_spec


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"learner": {"encoding": "impact"}}, "no impact encoding"),
        ({"data": {"source": "all.csv"}}, "each party has its own"),
        ({"names": "aab"}, "two parties are named 'a'"),
        ({"names": ["a", "B_1"]}, r"parties\.1\.name: should be lower-case"),
        ({"federation": {"quorum": 4}}, "only 3 parties"),
        ({"workers": {"parties": {"d": {"count": 0}}}}, "no party 'd'"),
    ],
)
def test_invalid_federation_is_rejected(fields, message):
    with pytest.raises(InputError, match=message):
        parse_spec(make_federated_spec(**fields))
