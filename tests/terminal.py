"""A reader who types the manual's shell lines, in a folder that has the files that they mention."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from programs import program
from rig import PATIENCE, eventually

from gingham.cli.broker import free_port

EXAMPLES = Path(__file__).parents[1] / "examples"
ENDLESS = ("--follow", "subscriber.py")  # these are interrupted once they have printed something
STOP_FIRST = "with its workers stopped"


def ratings(numbers):
    rows = (f"{n % 50},{n * n % 97},{1 + n % 5},{1_700_000_000 + n}\n" for n in numbers)
    return "".join(["userId,movieId,rating,timestamp\n", *rows])


def visits():
    """Three days, on the last of which the traffic leaps."""
    return "Customer,Page,Count,Time\n" + "".join(
        f"c{cell // 4},p{cell % 4},{(20 + (hour * 7 + cell) % 5) * (9 if hour > 60 else 1)},"
        f"{1_700_000_000 + 3600 * hour}\n"
        for hour in range(72)
        for cell in range(24)
    )


class Terminal:
    """Each line must succeed. The usual addresses lead to the tests' own broker, worker and webhook."""

    def __init__(self, folder, broker, webhook):
        self._folder, self._webhook, self._worker = folder, webhook, None
        self._addresses = {"127.0.0.1:9092": broker, "127.0.0.1:6066": f"127.0.0.1:{free_port()}"}
        self._environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "GINGHAM_BROKER": broker,
            "GINGHAM_HTTP": self._addresses["127.0.0.1:6066"],
            "CURL_HOME": str(folder),
        }
        program("curl")
        (folder / "examples").mkdir()
        files = {
            f"examples/{file.name}": self._redirected(file.read_text()) for file in EXAMPLES.glob("*.py")
        }
        files |= {
            ".curlrc": "fail-with-body\n",
            "gingham.toml": '[pipelines.ratings]\n[pipelines.counts]\nslice = "1h"\n',
            "ratings.csv": ratings(range(1000)),
            "train.csv": ratings(range(900)),
            "test.csv": ratings(range(900, 1000)),
            "movies.csv": "movieId,title,genres\n1,One,Drama|War\n",
            "visits.csv": visits(),
        }
        for name, text in files.items():
            (folder / name).write_text(text)

    def type(self, line):
        print("$", line)
        line = re.sub(r"https://\S+", self._webhook, self._redirected(line))
        if STOP_FIRST in line or line.startswith("gingham run"):
            self.close()
        if exported := re.fullmatch(r"export (\w+)=(\S+)", line):
            self._environment[exported[1]] = exported[2]
        elif line.startswith("gingham run"):
            self._worker = self._start(f"exec {line}")
            eventually(lambda: self._worker.poll() is not None or self._is_ready())
            assert self._worker.poll() is None, line
        elif any(word in line for word in ENDLESS):
            with self._start(f"exec timeout {PATIENCE} {line}", stdout=subprocess.PIPE) as process:
                assert process.stdout.readline(), line
                process.terminate()
        else:
            assert self._start(line).wait() == 0, line

    def close(self):
        worker, self._worker = self._worker, None
        if worker:
            worker.send_signal(signal.SIGINT)
            assert worker.wait(PATIENCE) == 0

    def _is_ready(self):
        probe = self._redirected("curl --silent 127.0.0.1:6066/readyz")
        return self._start(probe, stdout=subprocess.DEVNULL).wait() == 0

    def _redirected(self, text):
        for usual, ours in self._addresses.items():
            text = text.replace(usual, ours)
        return text

    def _start(self, line, **streams):
        command = ["bash", "-o", "pipefail", "-c", line]
        return subprocess.Popen(command, cwd=self._folder, env=self._environment, **streams)
