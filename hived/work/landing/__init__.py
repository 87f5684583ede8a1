"""Getting a session's work to its base, for `session land`, `agent merge` and handoffs alike.

1. What lands is what git would merge (`combining.py`), and holds no conflict markers (`vetting.py`).
2. It is committed as the person's checkout would commit it (`sessions/likeness.py`, `committing.py`, `vetting.py`).
3. The checks see what will land, and nothing that they make lands (`checking.py`, `aside.py`).
4. Nothing is deleted that exists nowhere else (`sessions/unsaved.py`).
5. A crash at any step is finished or undone (`journal.py`, `finishing.py`).

`path.py` takes those steps in order.
"""
