"""The runner: it takes ready todos, has an agent work on each, and checks, reviews and lands the work.

`runners.py` decides which todos to take, `driving.py` takes each through the steps of `steps.py`, and `store.py` keeps
where each has got to. Every step can be taken again, so after a crash the runner just goes on with the stored one.
"""
