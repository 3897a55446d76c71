"""The events that the rows send: nested, not ASCII, and made of many small fields."""

import json
from random import Random
from typing import Any
from uuid import uuid4

TYPE = "order.paid"
WORDS = ("Größe", "café", "naïve", "東京", "заказ", "🦀", 'a "quote"', "line\nbreak", "blue", "M")


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def order(kilobytes: int) -> dict[str, Any]:
    """An order with as many lines as fit into that much JSON."""
    random = Random(kilobytes)
    lines: list[object] = []
    data = {"customer": {"name": "Zoë Müller", "address": {"city": "Kraków"}}, "lines": lines}
    room = kilobytes * 1000 - len(compact(data).encode())
    while True:
        line = {
            "sku": f"{random.getrandbits(32):08x}",
            "name": " ".join(random.sample(WORDS, 2)),
            "count": random.randint(1, 9),
            "price": {"net": random.randint(100, 99_999), "tax": 0.19, "unit": "€"},
            "tags": random.sample(WORDS, 2),
            "gift": random.random() < 0.5,
            "note": None,
        }
        room -= len(compact(line).encode()) + 1
        if room < 0:
            return data
        lines.append(line)


USUAL = order(1)


def records(owner: str, count: int, **data: object) -> list[dict[str, Any]]:
    """Events with random ids. `data` names the data's field, which differs between interfaces."""
    keys = (f"orders/{number}" for number in range(count))
    return [
        {"owner": owner, "type": TYPE, "id": str(uuid4()), "subject": it, "ordering_key": it} | data
        for it in keys
    ]
