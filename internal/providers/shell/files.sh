# What this package adds to the functions of shellfs: content moves through the shell itself.

missing_tools() {
	for tool in cat chmod dd find id mkdir mv readlink rm sleep stat tail tar "$@"; do
		command -v $tool >/dev/null || echo $tool
	done
}

# hold keeps a file open, so that every range comes from the same one.
hold() {
	locate_file "$1" || return
	command exec 4<"$real" || return $DENIED
	read_link /proc/$$/fd/4 && inside "$target" && stat -L -c "$RECORD" /proc/$$/fd/4
}

# range OFFSET BLOCKS REST prints 64 KiB blocks of the held file, and REST bytes.
range() {
	{
		dd bs=1 skip="$1" count=0 || return
		[ "$2" = 0 ] || dd bs=65536 count="$2" || return
		[ "$3" = 0 ] || dd bs="$3" count=1
	} </proc/$$/fd/4
}

# prepare_upload comes before receive, so that a bad path is refused before any upload.
prepare_upload() {
	locate_destination "$1" || return
	upload=$PWD/.sandboard-upload-$2
	true >"$upload" && rm "$upload"
}

# receive SEAL stores standard input if it ends with SEAL. The end of input alone
# proves nothing: it also comes when the dashboard dies.
receive() {
	cat >"$upload" && [ "$(tail -c ${#1} "$upload")" = "$1" ] &&
		size=$(stat -c %s "$upload") &&
		dd if=/dev/null of="$upload" bs=1 seek=$((size - ${#1})) conv=fsync 2>/dev/null &&
		replace_with "$upload" && return
	rm -f "$upload"
	return 1
}
