#!/bin/sh
# Finds a user's newest session, and copies its report here. It needs jq, $SANDBOARD_URL and $SANDBOARD_TOKEN.
set -eu
user=${1:?usage: fetch-report.sh USER}

found=$(dashboard sessions "$user" --json)
session=$(printf '%s' "$found" | jq -r --arg user "$user" 'first(.items[] | select(.user == $user)) | .tenant + "/" + .id')
dashboard cp "${session:?that user has no session}:report.txt" .
