"""What an address means to the Python client. Nothing is dialled.

addresses.json maps each address to its meaning, or to null if it is refused. The other packages
have tests of their own on the same table.
"""

import json
from pathlib import Path

import pytest

from hooklane._address import locate

MEANINGS = json.loads(Path(__file__).with_name("addresses.json").read_text())


@pytest.mark.parametrize(("server", "meaning"), MEANINGS.items())
def test_only_a_bare_loopback_address_means_http(server: str, meaning: str | None) -> None:
    if meaning is None:
        with pytest.raises(ValueError, match=r"(?i)port"):
            locate(server)
    else:
        assert "://".join(locate(server)) == meaning
