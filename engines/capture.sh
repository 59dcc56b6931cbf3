#!/bin/sh
# Captures a note for a `command` engine. The worker answers in a file: an exit code, and then what to print.
case "${1-}" in
'' | - | -h | --help)
    echo 'usage: capture "a short title, and any details on further lines"' >&2
    exit 2
    ;;
esac
note=$(mktemp "$(dirname "$0")/../capture-XXXXXXXX") || exit 1
printf '%s\n' "$*" >"$note" && mv "$note" "$note.request" || exit 1
until [ -e "$note.answer" ]; do sleep 0.05; done
{ read -r code && cat; } <"$note.answer"
exit "$code"
