#!/bin/sh
# Starts a daemon of its own, applies chat.yaml, and shows what one worker is told.
# Usage: demo.sh [TOPOD [TOPOCTL]]
set -eu
topod=${1:-topod}
topoctl=${2:-topoctl}
folder=$(mktemp -d)

: >"$folder/log"
"$topod" --listen 127.0.0.1:0 --data-dir "$folder" 2>"$folder/log" &
daemon=$!
trap 'kill $daemon 2>/dev/null; wait $daemon; rm -rf "$folder"' EXIT

until TOPOD_SERVER=$(sed -n 's/.* listening on //p' "$folder/log") && [ -n "$TOPOD_SERVER" ]; do
    kill -0 $daemon 2>/dev/null || { cat "$folder/log" >&2 && exit 1; }
    sleep 0.05
done
export TOPOD_SERVER

show() {
    printf '\n$ topoctl %s\n' "$*"
    "$topoctl" "$@"
}

show apply -f "$(dirname "$0")/chat.yaml"
show map chat
show rank chat --device gpu02/5
show groups chat --axes dp -o xla
show shards chat --device gpu02/5 --tensor layers.20.qkv --tensor head

printf '\nThe demo has ended. To go on, start %s, and see %s --help.\n' "$topod" "$topoctl"
