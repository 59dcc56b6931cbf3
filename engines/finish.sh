#!/bin/sh
# Claims the task for a `command` engine. The worker judges the claim when the command exits.
case "$1" in
done | answered | blocked | failed) ;;
*)
    echo 'usage: finish done|answered|blocked|failed "summary"' >&2
    exit 2
    ;;
esac
claim="$(dirname "$0")/../claim"
disposition=$1
shift
printf '%s\n%s\n' "$disposition" "$*" >"$claim.new" && mv "$claim.new" "$claim" || exit 1
echo "Claim recorded. It is judged when you exit."
