import json
import subprocess
import sys

from gingham.cli.commands import app

EVERY_HELP = """
import json, sys
import cyclopts.help, docstring_parser, rich.console

before = set(sys.modules)
from gingham.cli.main import app

for name in app:
    app([name, "--help"], result_action="return_value")
print(json.dumps(sorted(set(sys.modules) - before)))
"""


def test_help_imports_no_command_and_no_library_but_the_parsers():
    shown = subprocess.run([sys.executable, "-c", EVERY_HELP], capture_output=True, text=True, check=True)
    assert all(f"Usage: gingham {name}" in shown.stdout for name in app if not name.startswith("-"))
    loaded = json.loads(shown.stdout.splitlines()[-1])
    libraries = {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names
    assert libraries <= {"gingham", "cyclopts", "rich", "pygments"}
    ours = {name.rpartition(".")[2] for name in loaded if name.count(".") == 2 and name.startswith("gingham")}
    assert ours == {"main", "commands", "options", "defaults", "errors"}
