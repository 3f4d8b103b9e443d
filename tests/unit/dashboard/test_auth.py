import time

import pytest

from kubetune_dashboard.auth import MAX_SESSIONS_PER_USER, Authenticator, Viewer, get_cookie_name
from kubetune_dashboard.settings import Settings


@pytest.fixture
def authenticator():
    return Authenticator(Settings(sign_in=True, host="127.0.0.1", port=1))


def is_valid(authenticator, token):
    return authenticator.find_viewer({}, {"kubetune-session": token}) is not None


def test_a_session_expires(authenticator):
    token = authenticator.create_session(Viewer(None, "red", expiry_time=time.monotonic()))
    assert not is_valid(authenticator, token)


def test_the_session_limit_evicts_only_the_oldest_sessions_of_the_same_user(authenticator):
    blue_token = authenticator.create_session(Viewer(None, "blue"))
    red_tokens = [authenticator.create_session(Viewer(None, "red")) for _ in range(MAX_SESSIONS_PER_USER + 5)]
    assert is_valid(authenticator, blue_token)
    assert [token for token in red_tokens if is_valid(authenticator, token)] == red_tokens[5:]


def test_each_public_port_has_its_own_cookie():
    assert get_cookie_name({"host": "localhost:8501"}) == "kubetune-session8501"
    assert get_cookie_name({"host": "localhost:8501", "x-forwarded-host": "[::1]"}) == "kubetune-session"
