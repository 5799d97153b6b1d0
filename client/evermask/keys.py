"""What an API key may look like."""

import re

from evermask.errors import InvalidInput


def checked_key(key: str) -> str:
    """Without the line break that a key read from a file has. A wrong one is not quoted."""
    if not re.fullmatch("[A-Za-z0-9._~+/=-]{16,256}", key := key.strip()):
        raise InvalidInput("A key is 16 to 256 letters, digits and ._~+/=- signs. `openssl rand -hex 24` makes one.")
    return key
