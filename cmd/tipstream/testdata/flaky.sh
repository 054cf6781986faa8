#!/usr/bin/env bash
# Runs FLAKY_PROGRAM, but fails once for each file in the folder FLAKY_FAULTS:
#   score.killed        kills "score" when it has begun to write the lake
#   COMMAND.unanswered  lets a command do all its work, and then reports a failure
set -euo pipefail

strikes() { rm "$FLAKY_FAULTS/$1" 2>/dev/null; }

command=$2
[[ $command != model ]] || command=$3

if strikes "$command.killed"; then
	"$FLAKY_PROGRAM" "$@" &
	until compgen -G "$TIPSTREAM_DATA/lake/pickup_year=*" >/dev/null || ! kill -0 $!; do sleep 0.005; done
	kill -KILL $!
	wait $!
elif strikes "$command.unanswered"; then
	"$FLAKY_PROGRAM" "$@" >/dev/null
	exit 1
else
	exec "$FLAKY_PROGRAM" "$@"
fi
