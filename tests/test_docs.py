import re
import subprocess
import sys
from pathlib import Path

from hived import client

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "protocol/README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_python_examples_run(laptop):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    run = {"cwd": laptop.checkout, "env": laptop.env, "text": True}
    first, second = (subprocess.check_output([sys.executable, "-c", code], **run) for code in examples)
    assert "trust.changed" in first and second == "deny\n"


def test_the_public_api_is_documented_and_the_same_for_trio():
    page, methods = ((ROOT / "docs/python.md").read_text(), {name for name in vars(client.Hive) if name[0] != "_"})
    assert [name for name in [*client.__all__, *methods] if not re.search(rf"`{name}\b|{name}\(", page)] == []
    assert methods - set(vars(client.AsyncHive)) == {"close"}


def test_links_lead_somewhere():
    links = [(page, target) for page in PAGES for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and [link for link in links if not (link[0].parent / link[1]).exists()] == []
