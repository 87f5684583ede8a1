"""Screens that `tests/interop/test_screens.py` recorded from the real programs. Each name says how it reads."""

from pathlib import Path

from hived.clients.agents.known import read_screen


def test_each_recorded_screen_is_read_as_it_was_meant():
    files = sorted(Path(__file__).with_name("screens").iterdir())
    read = {file.name: read_screen(file.name.split(".")[0], file.read_text().splitlines()) for file in files}
    assert len(files) > 40 and read == {name: name.split(".")[1] for name in read}


def test_a_dialog_above_the_input_box_is_a_dialog():
    box = ["────", "\u276f ", "────"]
    assert read_screen("claude", [" \u276f 1. Yes", "   2. No", " Esc to cancel", *box]) == "dialog"
    assert read_screen("claude", ["\u276f 1. Do this", "● Done", *box]) == "empty"
