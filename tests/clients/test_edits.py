"""People's settings files are changed as little as can be, and put back exactly."""

import json

import json5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hived.api.errors import HiveError
from hived.base.paths import Home
from hived.clients.editing import json_with, json_without
from hived.clients.edits import SettingsEdits
from hived.clients.settings_file import Addition, SettingsFile

THEIRS = '{\n\t// mine\n\t"hooks": {"Pre": [\n\t\t{"a": 1}, // why\n\t]},\n}'
VALUES = st.recursive(
    st.integers(0, 1),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=5,
)


@pytest.fixture
def edits(tmp_path):
    return SettingsEdits(Home(tmp_path))


def hook(file):
    return [Addition(str(file), ("hooks", "Pre"), {"hive": 1}, is_item=True)]


@given(st.dictionaries(st.sampled_from("ab"), VALUES), st.lists(VALUES, max_size=2), st.sampled_from([None, 2, "\t"]))
def test_an_edit_changes_one_value_and_is_undone(document, items, indent):
    text = json.dumps(document | {"list": items}, indent=indent)
    added = json_with(json_with(text, ("list",), "x", is_item=True), ("new", "b"), 1)
    assert json.loads(added) == document | {"list": [*items, "x"], "new": {"b": 1}}
    assert json.loads(json_without(json_without(added, ("new",)), ("list",), len(items))) == json.loads(text)


@pytest.mark.parametrize(
    "text", [THEIRS, "\ufeff" + THEIRS.replace("\n", "\r\n"), "", "{}", '{"hooks":null}', "// c\n{}"]
)
def test_a_linked_file_keeps_its_comments_mode_and_link_and_gets_its_bytes_back(edits, tmp_path, text):
    (
        (real := tmp_path / "real").write_bytes(text.encode()),
        real.chmod(0o640),
        (file := tmp_path / "a.json").symlink_to(real),
    )
    edits.want("me", hook(file)), edits.want("me", hook(file))
    assert (
        json5.loads(edited := real.read_text("utf-8-sig"))["hooks"]["Pre"][-1:] == [{"hive": 1}]
        and edited.count("hive") == 1
    )
    assert edited.count("//") == text.count("//") and file.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    edits.want("me", [])
    assert real.read_bytes() == text.encode() and list(edits.records()) == []


def test_what_the_person_changed_meanwhile_stays(edits, tmp_path):
    (file := tmp_path / "a.json").write_text(THEIRS), edits.want("me", hook(file))
    file.write_text(file.read_text().replace("mine", "changed")), edits.want("me", [])
    assert file.read_text() == THEIRS.replace("mine", "changed")


def test_a_save_at_the_same_moment_is_not_lost(edits, tmp_path, monkeypatch):
    (file := tmp_path / "a.json").write_text("{}")
    saves, save = ['{"theirs": 1}'], SettingsEdits.save
    monkeypatch.setattr(SettingsEdits, "save", lambda *given: (save(*given), saves and file.write_text(saves.pop())))
    edits.want("me", hook(file))
    assert json.loads(file.read_text()).keys() == {"theirs", "hooks"}
    edits.want("me", [])
    assert json.loads(file.read_text()) == {"theirs": 1}


@pytest.mark.parametrize("is_written", [False, True])
def test_a_crash_around_the_write_can_still_be_undone(edits, tmp_path, monkeypatch, is_written):
    (file := tmp_path / "a.json").write_text(THEIRS)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            SettingsFile, "replace", lambda *given, real=SettingsFile.replace: (is_written and real(*given)) / 0
        )
        edits.want("me", hook(file))
    edits.want("me", [])
    assert file.read_text() == THEIRS


@pytest.mark.parametrize("text", ['{"hooks": [', "[]", '{"hooks": 1}', '{"hooks": {"Pre": {}}}'])
def test_a_file_that_cannot_be_read_is_left_alone(edits, tmp_path, text):
    (file := tmp_path / "a.json").write_text(text)
    with pytest.raises(HiveError, match=r"a\.json"):
        edits.want("me", hook(file))
    assert file.read_text() == text
