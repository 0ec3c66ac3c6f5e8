from base64 import b64encode

import pytest
from aiohttp.test_utils import make_mocked_request

from gingham.schemas.errors import GinghamError
from gingham.schemas.settings import HttpSettings
from gingham.web.guard import Guard


def refusal(token=None, method="GET", **headers):
    headers = {"Host": "127.0.0.1:6066"} | {name.replace("_", "-"): text for name, text in headers.items()}
    refused = Guard(HttpSettings(token=token)).refusal(make_mocked_request(method, "/", headers))
    return refused and refused.status


@pytest.mark.parametrize(
    "settings",
    [
        {"address": "0.0.0.0:6066"},
        {"address": "[::]:6066"},
        {"address": "192.0.2.7:6066", "token": ""},
        {"address": "localhost.example:6066"},
        {"advertised_url": "https://gingham.example"},
    ],
)
def test_beyond_loopback_it_will_not_start_without_a_token(settings):
    with pytest.raises(GinghamError, match="needs a token"):
        Guard(HttpSettings(**settings))
    Guard(HttpSettings(**settings | {"token": "long enough"}))


@pytest.mark.parametrize("address", ["127.0.0.1:1", "localhost:1", "[::1]:1"])
def test_loopback_needs_no_token(address):
    Guard(HttpSettings(address=address))
    assert refusal(Host=address) is None


def test_a_token_that_no_header_could_carry_is_refused_without_being_shown():
    with pytest.raises(GinghamError, match="line break") as raised:
        Guard(HttpSettings(token="s3cret\n"))
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("host", ["rebound.example:6066", "127.0.0.1.example", "localhost.example", "[", ""])
def test_a_page_that_rebinds_its_name_reads_nothing(host):
    assert refusal(Host=host) == 403


def test_the_token_is_a_bearer_token_or_a_browsers_password():
    assert refusal("pä:ss", Authorization="bearer pä:ss", Host="gingham.example") is None
    assert refusal("pä:ss", Authorization=f"Basic {b64encode('me:pä:ss'.encode()).decode()}") is None


@pytest.mark.parametrize(
    "given", ["", "Bearer", "Bearer secre", "Bearer secrets", "secret", "Basic é", "Basic a"]
)
def test_anything_else_is_not_the_token(given):
    assert refusal("secret", Authorization=given) == 401


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://site.example"},
        {"Origin": "http://127.0.0.1:8000"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ],
)
@pytest.mark.parametrize("method", ["POST", "DELETE"])
def test_another_origin_cannot_write_even_if_the_browser_remembers_the_token(method, headers):
    assert refusal(None, method, **headers) == 403
    assert refusal("secret", method, Authorization="Bearer secret", **headers) == 403


def test_programs_and_the_workers_own_pages_can_write():
    assert refusal(None, "POST") is None
    assert refusal(None, "POST", Origin="http://127.0.0.1:6066") is None
    assert refusal(None, "POST", Origin="https://proxy.example", Sec_Fetch_Site="same-origin") is None
