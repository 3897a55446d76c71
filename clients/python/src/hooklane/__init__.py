"""Client for Hooklane. The generated messages are in `hooklane.v1`."""

from hooklane import v1
from hooklane._async_client import AsyncClient
from hooklane._client import Client
from hooklane._event import new_event, new_id
from hooklane._retry import is_transient

__all__ = ["AsyncClient", "Client", "is_transient", "new_event", "new_id", "v1"]
