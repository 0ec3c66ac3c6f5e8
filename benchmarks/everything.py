"""Every timed benchmark, one after the other, each on a broker of its own."""

import argparse
import subprocess
import sys
from pathlib import Path

PARTS = {
    "backlog": "end_to_end.py ratings --events 2000000 --peer-python {peers}",
    "counts": "end_to_end.py counts --events 2000000 --peer-python {peers}",
    "growth": "end_to_end.py growth",
    "interfaces": "interfaces.py --peer-python {peers}",
    "live": "live.py",
    "queries": "queries.py --items 100000",
    "large-queries": "queries.py --items 1000000",
    "shards": "shards.py",
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--peer-python", default=sys.executable, help="an interpreter that has the peers")
    options = parser.parse_args()
    for part in options.only:
        script, *arguments = (word.format(peers=options.peer_python) for word in PARTS[part].split())
        print(f"\n# {part}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(script), *arguments], check=True)
