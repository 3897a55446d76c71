"""Native values as JSON."""

import dataclasses
import math
from datetime import date, time
from decimal import Decimal
from enum import Enum
from uuid import UUID

import simplejson

# Most values are of exactly these types, which skip the call of `_plain` to save time.
_LEAVES = frozenset({str, int, bool, type(None)})

# Unlike the standard library, simplejson writes a Decimal as a number with all its digits. It need
# not look for named tuples or cycles, since `_plain` returns none.
_ENCODER = simplejson.JSONEncoder(
    use_decimal=True,
    ensure_ascii=False,
    separators=(",", ":"),
    namedtuple_as_object=False,
    check_circular=False,
)


def encode(data: object) -> str:
    """Raises ValueError for NaN and the infinities, and TypeError for a type that JSON lacks."""
    try:
        plain = _plain(data)
    except RecursionError:
        raise ValueError("the data holds itself, or is nested too deeply") from None
    return _ENCODER.encode(plain)


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {
            key if type(key) is str else _plain_key(key): it if type(it) in _LEAVES else _plain(it)
            for key, it in value.items()
        }
    if isinstance(value, (list, tuple)):
        return [it if type(it) in _LEAVES else _plain(it) for it in value]
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, (float, Decimal)):
        _refuse_non_finite(value)
        return value
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, Enum):
        return _plain(value.value)
    if not isinstance(value, type):
        if dump := getattr(value, "model_dump", None):
            return _plain(_with_numbers(dump(mode="json"), dump(mode="python")))
        if dataclasses.is_dataclass(value):
            return {it.name: _plain(getattr(value, it.name)) for it in dataclasses.fields(value)}
    raise TypeError(f"the data is not JSON: it holds a value of type {type(value).__name__}")


def _plain_key(key: object) -> object:
    return _plain(key) if isinstance(key, (float, Decimal, UUID, date, time, Enum)) else key


def _refuse_non_finite(number: float | Decimal) -> None:
    if not (number.is_finite() if isinstance(number, Decimal) else math.isfinite(number)):
        raise ValueError(f"the data is not JSON: it holds {number}")


def _with_numbers(dumped: object, native: object) -> object:
    """Take a pydantic model's JSON form, and put back the numbers of its native form.

    Only the JSON form obeys all of the model's serializers. But it has decimals as strings, and
    can have null for NaN.
    """
    if isinstance(native, Decimal) and dumped == str(native):
        return native
    if isinstance(native, float) and dumped is None:
        _refuse_non_finite(native)
    if isinstance(native, dict) and isinstance(dumped, dict):
        # Keys that are not strings differ between the forms, and match by their place.
        pairs = zip(dumped, native.values(), strict=False) if len(dumped) == len(native) else ()
        natives = dict(pairs) | native
        return {key: _with_numbers(item, natives.get(key)) for key, item in dumped.items()}
    if isinstance(native, (set, frozenset)) and isinstance(dumped, list):
        decimals = {str(item): item for item in native if isinstance(item, Decimal)}
        return [decimals.get(item, item) if isinstance(item, str) else item for item in dumped]
    if isinstance(native, (list, tuple)) and isinstance(dumped, list):
        return list(map(_with_numbers, dumped, native)) if len(dumped) == len(native) else dumped
    return dumped
