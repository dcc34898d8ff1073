#!/bin/sh
# Prints a row of cli_rule_source for each rule file.
set -eu
for file in "$@"; do
    echo "{\"$(basename "$file")\", (const char[]){"
    od -An -v -to1 "$file" | sed "s/[0-9][0-9]*/'\\\\&',/g"
    echo '0}},'
done
