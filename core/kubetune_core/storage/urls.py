"""Keep the passwords and signatures of URLs out of run directories."""

import hashlib
import json
import os
import re

from kubetune_core.spec import Spec
from kubetune_core.variables import URLS_VARIABLE

_REDACTED_QUERY = "redacted="


def redact_url(location: str) -> str:
    """Remove the user, the password and the query from a URL. A path is returned unchanged.

    The query is replaced by a short digest, so that two URLs that differ only in it stay different.
    """
    location = re.sub(r"://[^/\s]*@", "://", location)
    base, _, query = location.partition("?")
    if "://" not in base or not query or query.startswith(_REDACTED_QUERY):
        return location
    return f"{base}?{_REDACTED_QUERY}{hashlib.sha256(query.encode()).hexdigest()[:4]}"


def redact_spec(spec: Spec) -> Spec:
    return spec.map_locations(redact_url)


def collect_secret_urls(spec: Spec) -> dict[str, str]:
    """Return the URLs of `spec` that have a password or a query, by their redacted form."""
    return {redact_url(url): url for url in spec.get_locations().values() if redact_url(url) != url}


def restore_spec(spec: Spec, secret_urls: dict[str, str]) -> Spec:
    return spec.map_locations(lambda location: secret_urls.get(location, location))


def read_inherited_urls() -> dict[str, str]:
    """Return the result of `collect_secret_urls` that the local runner has passed to this worker."""
    urls: dict[str, str] = json.loads(os.environ.get(URLS_VARIABLE, "{}"))
    return urls
