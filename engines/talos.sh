#!/bin/sh
# Usage: talos.sh FOLDER PROGRAM...
#
# Talos runs its commands with `sh -c`, and of its own environment gives them only PATH and HOME. This starts
# it with an `sh` first on its PATH that puts the rest back, but for the keys with which it calls its model.
# The environment is saved here, inside the sandbox, so that it has the sandbox's proxy too.
set -e
folder=$1
shift
(
    umask 077
    unset ANTHROPIC_API_KEY OLLAMA_API_KEY PWD OLDPWD
    [ -z "$TALOS_BEDROCK" ] || unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_BEARER_TOKEN_BEDROCK
    export -p >"$folder/environment"
    printf '%s\n' '#!/bin/sh' '. "${0%/*}/environment"' 'exec /bin/sh "$@"' >"$folder/sh"
    command -p chmod +x "$folder/sh"
)
PATH=$folder:$PATH exec "$@"
