#!/bin/sh
# An upload with nothing but curl: curl.sh FILE, where FILE is a result file or an archive of them.
# Set PULL_REQUEST to a pull request's number, or else BRANCH where the checkout is detached.
# A run with neither a branch nor a pull request is on no trend.

# Some CI systems merge a pull request into a local branch that is named after its target. So the
# checked-out branch counts only if origin's has the commit, or there is no remote.
branch=${BRANCH:-}
if [ -z "$branch" ]; then
  checked_out=$(git branch --show-current)
  if [ -z "$(git remote)" ] || git merge-base --is-ancestor HEAD "origin/$checked_out" 2>/dev/null; then
    branch=$checked_out
  fi
fi

query="platform=$ONPAR_PLATFORM&commit=$(git rev-parse HEAD)"
if [ -n "${PULL_REQUEST:-}" ]; then
  query="$query&pull_request=$PULL_REQUEST"
elif [ -n "$branch" ]; then
  query="$query&branch=$(printf %s "$branch" | sed 's/%/%25/g; s/#/%23/g; s/&/%26/g; s/+/%2B/g')"
else
  query="$query&no_branch=true"
fi

curl --fail-with-body --silent --show-error --retry 4 \
  -H "Authorization: Bearer $ONPAR_TOKEN" --data-binary "@$1" \
  "$ONPAR_URL/api/v1/projects/$ONPAR_PROJECT/uploads?$query"
