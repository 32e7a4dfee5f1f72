#!/bin/sh
# The body of a test that is a process of its own. Usage: act.sh TAG KIND
tag=$1
kind=$2

echo "$tag" >>"$SUITE_FOLDER/journal"
cat "$SUITE_FOLDER/noise/$tag"

case $kind in
  FAIL | EXPECTED_FAILURE) exit 1 ;;
  SKIP) exit 77 ;;
  SETUP_ERROR) exit 99 ;;
  PRINTED_SKIP) echo HIP_SKIP_THIS_TEST ;;
  FLAKY) [ "$(grep -c "$tag" "$SUITE_FOLDER/journal")" -gt 1 ] ;;
  CRASH) kill -SEGV $$ ;;
  TIMEOUT) exec sleep 60 ;;
esac
