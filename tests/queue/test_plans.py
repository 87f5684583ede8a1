"""`hive todo import`."""

import pytest

from hived.base.texts import ParseError
from hived.work.todos.plans import read_plan

PLAN = """# The plan

Some words.

1. [ ] Ship it
   with care
   * Add the `users` table

     ```sql
     - not an item
     ```
   * Add tests
2. [X] Done before
   - And this too
   - [ ] But not this
3. ~~Dropped~~

## Later

- Tidy up
\t- Add tests
"""


def test_a_plan_is_its_list_items_however_it_was_saved():
    items = read_plan(PLAN.encode(), "plan.md")
    assert [(one.titles[-1], one.parent) for one in items] == [
        ("Ship it", None),
        ("Add the `users` table", 0),
        ("Add tests", 0),
        ("But not this", None),
        ("Tidy up", None),
        ("Add tests", 4),
    ]
    assert (items[0].body, items[1].body) == ("with care", "```sql\n- not an item\n```")
    assert read_plan(("\ufeff" + PLAN.replace("\n", "\r\n")).encode(), "plan.md") == items
    assert read_plan(PLAN.replace("- Tidy", "\u2022\u00a0Tidy").encode(), "plan.md") == items


@pytest.mark.parametrize(
    ("text", "cause"),
    [("Just words", "no list"), ("- " + "x" * 501, "500"), ("- x\n" * 1001, "1,000"), ("-\n  - x", "no title")],
)
def test_a_plan_that_cannot_be_meant_is_refused_whole(text, cause):
    with pytest.raises(ParseError, match=cause):
        read_plan(text.encode(), "plan.md")


def test_a_plan_is_added_once_even_by_two_devices_that_are_apart(team, laptop, desktop, pair):
    for mate in (laptop, desktop):
        (mate.checkout / "plan.md").write_text(PLAN)
    with team.partitioned():
        added = laptop.json("todo", "import", "plan.md")["added"]
        desktop.import_plan(desktop.checkout / "plan.md")
    team.converged()
    assert [todo["stage"] for todo in added] == ["blocked", "queued", "queued", "queued", "blocked", "queued"]
    again = laptop.json("todo", "import", "-", input=PLAN + "- One more\n")
    assert (len(again["added"]), len(again["known"]), len(desktop.todos()) in (6, 7)) == (1, 6, True)


def test_namesakes_are_told_apart_by_their_details(laptop):
    api, cli = "# API\n- Write docs\n  for the API\n", "# CLI\n- Write docs\n  for the CLI\n"
    laptop.json("todo", "import", "-", input=api)
    for plan in (cli + api, api + cli, cli):
        assert not laptop.json("todo", "import", "-", input=plan)["notes"]
        assert sorted(todo["body"] for todo in laptop.todos()) == ["for the API", "for the CLI"]


def test_an_item_that_may_have_been_edited_or_moved_is_named(laptop):
    (todo,) = laptop.json("todo", "import", "-", input="- Top\n  old")["added"]
    for plan, words in (("- Top\n  new", "keeps its own details"), ("- Epic\n  - Top\n    old", "also the title")):
        (note,) = laptop.json("todo", "import", "-", input=plan)["notes"]
        assert todo["id"] in note and words in note
