#!/bin/sh
# Installs what a worker needs, and no more, into a new environment: sh install.sh SOURCE ENVIRONMENT
set -eu
source=$(realpath "$1") environment=$(realpath "$2")

python -m venv --without-pip "$environment"
# Arrow reads files, and jgo fetches the local Kafka.
printf 'pyarrow\njgo\n' | uv pip install --quiet --no-cache --link-mode copy --python "$environment/bin/python" \
    --constraint "$source/requirements.lock" --excludes /dev/stdin "$source[registry]"

cd "$environment"/lib/python*/site-packages
sed '/^#/d' "$source/docker/unused.txt" | xargs rm -r
find . -name tests -type d -prune -exec rm -r {} +
find . -regextype egrep -regex '.*\.(pyi|pyx|pxd|c|cpp|h|a)' -type f -delete
# The dashboard takes only the JavaScript from plotly.
find plotly -type f ! -name plotly.min.js ! -path plotly/__init__.py -delete
find plotly -type d -empty -delete
: >plotly/__init__.py
# The libraries in *.libs were patched when their wheels were built, and stripping can break those.
find . -name '*.libs' -prune -o -name '*.so' -exec strip --strip-unneeded {} +

"$environment/bin/python" -I "$source/docker/load.py"
