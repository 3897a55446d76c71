"""The recipes of docs/sql-emit.md, and the mistakes that the page warns of."""

from queue import Queue

import psycopg
import pytest

from recipes import HERE, RECIPES, App

NOTE = 'Zoë\'s "naïve" 注文 🎉 \\ %s :data $1 ?\n'
# More digits than a float holds, and a trailing zero.
TOTAL = "123456789012345678.90"
PAID, REFUSED = 4711, 13

# The recipes commit by themselves, so a check at commit is what rolls one back after its emit.
REFUSE = f"""
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN RAISE 'refused at commit'; END $$;
CREATE CONSTRAINT TRIGGER refuse AFTER UPDATE ON orders INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.id = {REFUSED}) EXECUTE FUNCTION refuse();
"""


@pytest.fixture(autouse=True)
def orders(app: App, admin: psycopg.Connection, owner: str) -> None:
    for order in PAID, REFUSED:
        admin.execute("INSERT INTO orders VALUES (%s, %s, %s, %s)", [order, owner, NOTE, TOTAL])
    admin.execute(REFUSE)


def emits(admin: psycopg.Connection) -> int:
    """A number that grows with every emit, even one that is rolled back."""
    [(last,)] = admin.execute("SELECT last_value FROM hooklane.inbox_num_seq")
    return last


def test_every_application_has_its_recipe() -> None:
    assert {name.lower() for name in RECIPES} == {app.name for app in HERE.glob("apps/*/")}


@pytest.mark.parametrize("recipe", RECIPES)
def test_only_the_committed_event_arrives_and_it_is_whole(
    recipe: str, app: App, admin: psycopg.Connection, received: Queue[dict]
) -> None:
    app.build(recipe)

    before = emits(admin)
    assert "refused at commit" in str(app.pay(REFUSED))
    assert emits(admin) > before
    assert app.pay(PAID) is None
    assert admin.execute("SELECT id FROM orders WHERE paid").fetchall() == [(PAID,)]

    # An owner's events keep their order, so one too many would come before `last`.
    admin.execute("SELECT hooklane.emit(customer, 'last', '{}') FROM orders WHERE paid")
    event = received.get(timeout=60)
    assert (event["type"], event["subject"]) == ("order.paid", f"orders/{PAID}")
    total = event["data"].pop("total")
    assert str(total) == TOTAL
    assert isinstance(total, str) == (recipe not in ("Trigger", "JDBC"))
    assert event["data"] == {"order": PAID, "note": NOTE}
    assert received.get(timeout=60)["type"] == "last"


@pytest.mark.parametrize(
    ("recipe", "right", "wrong", "error"),
    [
        ("Django", 'f"orders/{order.pk}"', "order.pk", "integer) does not exist"),
        ("node-postgres", "JSON.stringify({ order: id, note, total })", "[1, 2]", "type json"),
        ("JDBC", "emit.execute()", "emit.executeUpdate()", "A result was returned"),
    ],
)
def test_a_mistake_fails(recipe: str, right: str, wrong: str, error: str, app: App) -> None:
    app.build(recipe, (right, wrong))

    assert error in str(app.pay(PAID))


@pytest.mark.parametrize(
    ("recipe", "right", "wrong"),
    [
        ("node-postgres", 'client.query("SELECT', 'pool.query("SELECT'),
        ("Prisma", "tx.$queryRaw", "prisma.$queryRaw"),
    ],
)
def test_an_emit_on_another_connection_outlives_the_rollback(
    recipe: str, right: str, wrong: str, app: App, received: Queue[dict]
) -> None:
    app.build(recipe, (right, wrong))

    assert "refused at commit" in str(app.pay(REFUSED))
    assert received.get(timeout=60)["subject"] == f"orders/{REFUSED}"
