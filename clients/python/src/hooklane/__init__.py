"""Client for Hooklane. The generated messages are in `hooklane.v1`."""

from hooklane import v1
from hooklane._client import Client, is_transient
from hooklane._event import new_event, new_id

__all__ = ["Client", "is_transient", "new_event", "new_id", "v1"]
