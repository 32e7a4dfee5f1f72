# shellcheck shell=bash
# What the checks of installed binaries share. Sourcing it moves to a folder outside the checkout.

# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

work=$(mktemp -d /tmp/onpar-check.XXXXXX)
# Postgres runs as another user when this runs as root.
chmod 755 "$work"
server_pid=
trap 'stop_server; rm -rf "$work"' EXIT
cd "$work" || exit

unset DATABASE_URL ONPAR_TOKEN ONPAR_PLATFORM CI GITHUB_ACTIONS GITLAB_CI JENKINS_URL
export ONPAR_ADMIN_TOKEN=check-admin-token-$RANDOM$RANDOM
export ONPAR_PROJECT=check
export NO_PROXY=127.0.0.1 no_proxy=127.0.0.1

cat >cuda.xml <<'XML'
<testsuite>
  <testcase classname="m.C" name="a[x]"/>
  <testcase classname="m.C" name="b[x]"/>
</testsuite>
XML

cat >rocm.xml <<'XML'
<testsuite>
  <testcase classname="m.C" name="a[x]"/>
  <testcase classname="m.C" name="b[x]"><failure message="wrong"/></testcase>
</testsuite>
XML

# exits CODE TEXT COMMAND...: checks that the command exits with that code, and prints the text.
exits() {
  local expected_status=$1 expected_text=$2
  shift 2

  local printed status=0
  printed=$("$@" 2>&1) || status=$?
  if [[ $status != "$expected_status" || $printed != *"$expected_text"* ]]; then
    local expected="should exit with $expected_status and print \"$expected_text\""
    fail "\`$*\` $expected; it exited with $status and printed:"$'\n'"$printed"
  fi
  say "ok: ${*#"$work"/}"
}

# prints TEXT COMMAND...: checks that the command succeeds, and prints the text.
prints() {
  exits 0 "$@"
}

# start_server ONPAR FLAG...: serves an empty database, and sets ONPAR_URL.
start_server() {
  local onpar=$1
  shift

  stop_server
  rm -rf data serve.out
  "$onpar" serve --listen 127.0.0.1:0 --data-dir data "$@" >serve.out 2>serve.log &
  server_pid=$!

  # The server prints its URL once it is ready.
  until ONPAR_URL=$(grep -so 'http://.*' serve.out); do
    kill -0 "$server_pid" || fail "$(cat serve.log)"
    sleep 0.1
  done
  export ONPAR_URL
}

stop_server() {
  if [[ -n $server_pid ]] && kill "$server_pid" 2>/dev/null; then
    wait "$server_pid"
  fi
  server_pid=
}

# main_job ONPAR: compares, uploads, gates and releases with that client.
# The server must have no project yet.
main_job() {
  local onpar=$1

  prints 'Parity 50.00%' "$onpar" compare cuda.xml rocm.xml

  prints /p/check "$onpar" project create check --baseline cuda/h100 --public
  prints /runs/ "$onpar" upload cuda.xml --platform cuda/h100 --commit c1 --time 2026-01-01
  prints /runs/ "$onpar" upload cuda.xml --platform rocm/mi350 --commit c1 --time 2026-01-01
  prints /runs/ "$onpar" upload cuda.xml --platform cuda/h100 --commit c2 --time 2026-01-02
  prints /runs/ "$onpar" upload rocm.xml --platform rocm/mi350 --commit c2 --time 2026-01-02

  prints 'gate passed' "$onpar" gate --platform rocm/mi350 --commit c1
  exits 1 'b[x]' "$onpar" gate --platform rocm/mi350 --commit c2 --format text
  prints wrong "$onpar" ledger gaps

  prints /releases/v1 "$onpar" release create v1 --commit c2
  prints 50.00% "$onpar" release notes v1

  prints 50.00% curl -fsS "$ONPAR_URL/p/check"
  prints '{' curl -fsS "$ONPAR_URL/static/onpar.css"
}
