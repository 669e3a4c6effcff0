#!/bin/sh
# For `lockctl keep --probe`: prints whether a load plan instance is `running` or has `ended`.
# The SQL client must read a query on stdin and run it in the work repository's schema.
set -eu

if [ $# -lt 2 ]; then
    echo "usage: probe.sh BATCH_GUID SQL_CLIENT [ARGUMENT]..." >&2
    exit 2
fi
guid=$1
shift
# SQL clients share no way to bind a value, so only text that needs no quoting goes into the query.
case $guid in
'' | *[!A-Za-z0-9-]*)
    echo "probe.sh: a BATCH_GUID has only letters, digits and hyphens" >&2
    exit 2
    ;;
esac

query=$(sed "s/?/'$guid'/" "$(dirname "$0")/plan-state.sql")
answer=$(printf '%s;\n' "$query" | "$@")
# Clients add headings and padding, and some exit 0 after an error.
if ! printf '%s\n' "$answer" | tr -d ' \t\r' | grep -x -e running -e ended; then
    printf 'probe.sh: the repository gave no known state for %s: %s\n' "$guid" "$answer" >&2
    exit 1
fi
