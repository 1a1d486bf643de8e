# Joins standard input and output to the guest, after installing it if need be.
# $1 names this server's build, $2 begins the name of every guest's socket, and $3 is
# set if a first guest may be started. bootstrap.go holds the other side of the conversation.
may=$3
for socket in "$2"*; do
	[ ! -S "$socket" ] || may=start
done
[ -n "$may" ] || { echo sandboard-absent; exit; }
# Busybox's head copies a byte at a time, but not every dd can wait for a whole block.
receive() {
	if dd count=0 iflag=fullblock </dev/null 2>/dev/null; then
		dd bs="$1" count=1 iflag=fullblock 2>/dev/null
	else
		head -c "$1"
	fi
}
for dir in /tmp /var/tmp /dev/shm "$HOME" /dev /; do
	case $dir in /workspace* | '') continue ;; esac
	guest=$dir/.sandboard-guest-$1
	[ ! -x "$guest" ] || exec "$guest" sandboard-guest bridge "$2$1"
	# A folder may be writable and yet refuse to run programs.
	if (echo >"$guest.$$" && PATH=/usr/bin:/bin chmod 755 "$guest.$$" && [ -x "$guest.$$" ]) 2>/dev/null; then
		echo "sandboard-send $(PATH=/usr/bin:/bin uname -m)"
		read -r size || exit
		(PATH=/usr/bin:/bin && receive "$size" >"$guest.$$" && [ "$(stat -c %s "$guest.$$")" = "$size" ] && mv -f "$guest.$$" "$guest") &&
			exec "$guest" sandboard-guest bridge "$2$1"
	fi
	(PATH=/usr/bin:/bin rm -f "$guest.$$") 2>/dev/null
done
echo sandboard-nowhere
