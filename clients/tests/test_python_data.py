"""How the Python clients encode data."""

import math
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import pytest
from pydantic import BaseModel, HttpUrl, PlainSerializer, RootModel, SecretStr

from hooklane import new_event

LONG = "12345678901234567890123456789012.10"
ID = UUID(int=1)


class Colour(Enum):
    RED = "red"


class Size(str, Enum):
    SMALL = "s"


class Rank(IntEnum):
    FIRST = 1


class Point(NamedTuple):
    x: int
    y: int


class Line(BaseModel):
    price: Decimal


@dataclass
class Parcel:
    lines: list[Line]
    weight: Decimal


class Order(BaseModel):
    parcel: Parcel
    by_id: dict[UUID, Decimal]
    rates: set[Decimal]
    code: str


class Rich(BaseModel):
    url: HttpUrl
    wait: timedelta
    secret: SecretStr
    price: Annotated[Decimal, PlainSerializer(lambda it: f"${it}", when_used="json")]


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (ID, f'"{ID}"'),
        (date(2027, 1, 2), '"2027-01-02"'),
        (time(3, 4, 5, 6), '"03:04:05.000006"'),
        (datetime(2027, 1, 2, 3, 4), '"2027-01-02T03:04:00"'),
        (datetime(2027, 1, 2, tzinfo=timezone.utc), '"2027-01-02T00:00:00+00:00"'),
        ([Decimal(LONG), Decimal("-1E+400"), 0.1, 2**70], f"[{LONG},-1E+400,0.1,{2**70}]"),
        ((Colour.RED, Point(1, 2), True, None), '["red",[1,2],true,null]'),
        ({Size.SMALL: [Size.SMALL], Rank.FIRST: Rank.FIRST}, '{"s":["s"],"1":1}'),
        ([[1]] * 2, "[[1],[1]]"),
        (
            {ID: 1, date(2027, 1, 2): 2, 3: 3, None: 4},
            f'{{"{ID}":1,"2027-01-02":2,"3":3,"null":4}}',
        ),
        (RootModel[list[Decimal]]([Decimal(LONG)]), f"[{LONG}]"),
        (
            Order(
                parcel=Parcel([Line(price=Decimal(LONG))], Decimal("1.50")),
                by_id={ID: Decimal("2.0")},
                rates={Decimal("0.19")},
                code="1.50",
            ),
            f'{{"parcel":{{"lines":[{{"price":{LONG}}}],"weight":1.50}},'
            f'"by_id":{{"{ID}":2.0}},"rates":[0.19],"code":"1.50"}}',
        ),
        (
            Parcel([Line(price=Decimal(LONG))], Decimal(1)),
            f'{{"lines":[{{"price":{LONG}}}],"weight":1}}',
        ),
        (
            Rich.model_validate({"url": "http://a.example", "wait": 1, "secret": "s", "price": 2}),
            '{"url":"http://a.example/","wait":"PT1S","secret":"**********","price":"$2"}',
        ),
    ],
)
def test_native_values_are_encoded(data: object, text: str) -> None:
    assert new_event("acme", "test", data).data_json == text


@pytest.mark.parametrize(
    "data",
    [
        Decimal("NaN"),
        Decimal("sNaN"),
        Parcel([], Decimal("-Infinity")),
        {math.nan: 1},
        Line.model_construct(price=Decimal("Infinity")),
        RootModel[float](math.nan),
        RootModel[Any]({"a": [math.inf]}),
    ],
)
def test_a_number_that_is_not_finite_is_refused(data: object) -> None:
    with pytest.raises(ValueError, match="not JSON"):
        new_event("acme", "test", data)


@pytest.mark.parametrize("data", [b"", {1}, object(), Parcel, Line, {(1, 2): 3}])
def test_other_types_are_refused(data: object) -> None:
    with pytest.raises(TypeError):
        new_event("acme", "test", data)


def test_data_that_holds_itself_is_refused() -> None:
    data: list[object] = []
    data.append(data)
    with pytest.raises(ValueError, match="holds itself"):
        new_event("acme", "test", data)
