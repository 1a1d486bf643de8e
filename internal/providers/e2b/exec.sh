# Runs a command in a process group of its own, which envd does not give it.
# $1 is a mark, $2 the command line, and $3, if given, the command's PATH.
#
# A line on standard input kills the group, and so does the end of that input,
# which comes when envd kills this shell. Afterwards the mark and the exit code
# go to both outputs, since a background child may keep them open for ever.
# Only positional parameters are used, so the command's environment stays whole.
command -v setsid >/dev/null || { echo "the template has no setsid: install util-linux" >&2; exit 127; }
exec 4>&2 2>/dev/null
setsid /bin/sh -c '
	exec 3<&0
	(read -r _ <&3; kill -KILL 0) >/dev/null 4>&- &
	(
		[ $# -lt 3 ] || export PATH="$3"
		exec /bin/sh -c "$2" </dev/null 2>&4 3<&- 4>&-
	)
	set -- $?
	kill -KILL $!
	exit "$1"
' sh "$@"
set -- "$1" $?
printf '%s%03d' "$1" "$2"
printf '%s%03d' "$1" "$2" >&4
