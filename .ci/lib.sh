# Shared by .ci/run and its steps.

cache="${XDG_CACHE_HOME:-$HOME/.cache}/kernstream-ci"
mkdir -p "$cache"

# debian PACKAGE...: installs those that are missing.
debian() {
    local installed sudo
    installed=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed || true)
    [ "$installed" != "$#" ] || return 0
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# passes N COMMAND...: a filter that matches nothing must not pass as green.
passes() {
    local least=$1 log passed
    shift
    log=$(mktemp)
    "$@" | tee "$log"
    passed=$(awk '/^test result: ok/ { sum += $4 } END { print sum + 0 }' "$log")
    rm "$log"
    if [ "$passed" -lt "$least" ]; then
        echo "$passed tests passed, and at least $least should have: $*" >&2
        return 1
    fi
}
