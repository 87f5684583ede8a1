"""Screens that `tests/interop/test_screens.py` recorded from the real programs. Each name says how it reads."""

from pathlib import Path

from hived.clients.agents.known import HARNESSES


def test_each_recorded_screen_is_read_as_it_was_meant():
    files = sorted(Path(__file__).with_name("screens").iterdir())
    read = {file.name: HARNESSES[file.name.split(".")[0]].read_screen(file.read_text().splitlines()) for file in files}
    assert len(files) > 40 and read == {name: name.split(".")[1] for name in read}


def test_a_dialog_above_the_input_box_is_a_dialog():
    box = ["────", "\u276f ", "────"]
    assert HARNESSES["claude"].read_screen([" \u276f 1. Yes", "   2. No", " Esc to cancel", *box]) == "dialog"
    assert HARNESSES["claude"].read_screen(["\u276f 1. Do this", "● Done", *box]) == "empty"
