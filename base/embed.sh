#!/bin/sh
# Prints each file as a C array that is named after it: map.js becomes map_js.
set -eu
for file in "$@"; do
    echo "static const unsigned char $(basename "$file" | tr . _)[] = {"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo '};'
done
