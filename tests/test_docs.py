"""The manual's examples work, and its links lead somewhere."""

import re
from contextlib import closing
from pathlib import Path

import pytest
from terminal import Terminal

from gingham.cli.commands import app
from gingham.schemas.loading import load_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOT_RUN = "# Not run in CI: "  # the first line of a block that cannot be, with the reason
RUN_ELSEWHERE = ("make test", "make demo", "gingham demo --exit")  # by .ci/run, and by the demo's own test
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).strip().lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_settings_load_and_commands_exist(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "gingham.toml").write_text(block)
        load_settings(tmp_path / "gingham.toml", environment={})
    assert set(
        re.findall(
            r"(?:^|`|\$ |\| )gingham ([a-z-]+)(?=[`\s]*(?:$|[-`A-Z]|ratings|counts))", page.read_text(), re.M
        )
    ) <= set(app)


def shell_lines(page):
    runnable = [block for block in blocks(page, "(?:sh|bash|shell|console)") if not block.startswith(NOT_RUN)]
    return [line for block in runnable for line in block.replace("\\\n", "").splitlines()]


def test_every_shell_example_runs(broker, webhook, tmp_path):
    with closing(Terminal(tmp_path, broker, webhook.url)) as terminal:
        # The README starts the worker that the others use, and the operator's page stops it.
        for page in sorted(PAGES, key=lambda page: page.name == "operating.md"):
            for line in shell_lines(page):
                if line.partition("#")[0].strip() not in RUN_ELSEWHERE:
                    terminal.type(line)
    assert webhook.taken
    assert (tmp_path / "results/report.html").stat().st_size


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, broker, tmp_path, monkeypatch, rig):
    monkeypatch.chdir(tmp_path)
    for topic in ("ratings", "counts"):
        rig.create(topic)
    names = {}
    for block in blocks(page, "python"):
        block = block.replace("127.0.0.1:9092", broker).replace('produce("', f'produce("{rig.topic("")}')
        exec(block, names)
