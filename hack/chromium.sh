#!/usr/bin/env bash
# Prints the path of the browser that the console's tests drive: CHANDLER_CHROMIUM, or else an installed Chromium or Chrome.
# Exits with 3 if there is none.
set -euo pipefail

if [ -n "${CHANDLER_CHROMIUM:-}" ]; then
	command -v "$CHANDLER_CHROMIUM" && exit
	echo "chromium.sh: CHANDLER_CHROMIUM is \"$CHANDLER_CHROMIUM\", which is no program" >&2
	exit 1
fi
for program in chromium google-chrome chromium-browser \
	"/Applications/Chromium.app/Contents/MacOS/Chromium" "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
	command -v "$program" && exit
done
echo "chromium.sh: install Chromium or Chrome, or name one in CHANDLER_CHROMIUM" >&2
exit 3
