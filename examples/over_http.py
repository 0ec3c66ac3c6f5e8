"""Rate, ask and erase with no Kafka client: python examples/over_http.py [URL]"""

import json
import os
import sys
from urllib.parse import quote
from urllib.request import Request, urlopen

base = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:6066"
headers = {"Authorization": f"Bearer {os.environ.get('GINGHAM_HTTP_TOKEN', '')}"}


def call(method, path, body=None):
    data = body and json.dumps(body).encode()
    with urlopen(Request(f"{base}/v1/ratings/{path}", data, headers, method=method)) as answer:
        return json.load(answer)


user = "visitor/1"
user_path = f"users/{quote(user, safe='')}"

ratings = [{"user": user, "item": f"western-{film}", "rating": 5} for film in (0, 2, 4, 6)]
# A worker's first run is slow, as it compiles. A rating replaces itself, so it is safe to post again.
while not (posted := call("POST", "events?wait=true", ratings))["applied"]:
    print("Waiting for the worker.", file=sys.stderr)
print("Posted:", posted["queued"])

answer = call("GET", f"{user_path}/recommendations?n=3")
print(f"Recommended ({answer['source']}):", [entry["item"] for entry in answer["items"]])

print("Erased:", call("DELETE", user_path)["applied"])
