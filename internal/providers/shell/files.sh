# What this package adds to the functions of shellfs: content moves through the shell itself.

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
