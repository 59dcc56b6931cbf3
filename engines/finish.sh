#!/bin/sh
# Claims the task for a `command` engine. The worker judges the claim when the command exits.
usage() {
    echo 'usage: finish done|answered|blocked|failed "summary" [--subject "first line of the commit"]' >&2
    echo 'With - as the summary, it is read from standard input.' >&2
    exit 2
}
disposition='' subject='' summary=''
while [ $# -gt 0 ]; do
    case "$1" in
    --subject)
        [ $# -gt 1 ] || usage
        subject=$2
        shift
        ;;
    --subject=*) subject=${1#*=} ;;
    *) if [ "$disposition" ]; then summary="${summary:+$summary }$1"; else disposition=$1; fi ;;
    esac
    shift
done
case "$disposition" in
done | answered | blocked | failed) ;;
*) usage ;;
esac
if [ "$summary" = - ]; then summary=$(cat) || exit 1; fi
claim="$(dirname "$0")/../claim"
printf '%s\n%s\0%s\n' "$disposition" "$subject" "$summary" >"$claim.new" && mv "$claim.new" "$claim" || exit 1
echo "Claim recorded. It is judged when you exit."
