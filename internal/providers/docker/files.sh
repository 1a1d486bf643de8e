# Functions for the POSIX shell in a container. They use only what busybox and
# GNU tools have in common. Their statuses from 10 up are read in scripts.go.
NOT_FOUND=10 OUTSIDE=11 LOOP=12 NOT_FOLDER=13 NOT_FILE=14 IS_FOLDER=15 DENIED=16

# The system's tools come before any that the image's PATH finds in /workspace.
export PATH="/usr/bin:/bin:$PATH" LC_ALL=C TZ=UTC0
unset CDPATH TAR_OPTIONS

# A name holds no slash, so one ends the record whatever else the name holds.
RECORD='%f %s %i %Y %y|%n/'

missing_tools() {
	for tool in cat chmod dd find id mkdir mv readlink rm sleep stat tail tar; do
		command -v $tool >/dev/null || echo $tool
	done
}

# Command substitution drops final newlines, which a target may have.
read_link() {
	target=$(readlink -n "$1" && echo x) || return
	target=${target%x}
}

# locate PATH [follow] sets real to where PATH leads, which need not exist, and
# enters the deepest folder on the way that does. It takes one name at a time, so
# that a link out of /workspace tells nothing about what is there.
locate() {
	[ -d /workspace ] || return $NOT_FOUND
	real=/workspace rest=${1#/workspace}/ links=0
	while [ -n "$rest" ]; do
		name=${rest%%/*} rest=${rest#*/}
		case $name in '' | .) continue ;; esac
		if [ -d "$real" ]; then
			cd -P "$real" || return $DENIED
		elif [ -e "$real" ]; then
			return $NOT_FOLDER
		elif [ "$name" = .. ]; then
			return $NOT_FOUND
		fi
		if [ "$name" = .. ]; then
			[ "$real" != /workspace ] || return $OUTSIDE
			real=${real%/*}
		elif [ -L "$real/$name" ] && [ -n "$rest$2" ]; then
			[ $((links += 1)) -le 40 ] || return $LOOP
			read_link "$real/$name" || return
			case $target in
			/workspace | /workspace/*) real=/workspace target=${target#/workspace} ;;
			/*) return $OUTSIDE ;;
			esac
			rest=$target/$rest
		else
			real=$real/$name
		fi
	done
	[ "$real" != /workspace ] || cd -P /workspace || return $DENIED
	inside "$PWD"
}

# inside catches a link that was put in place after locate had looked.
inside() {
	case $1 in /workspace | /workspace/*) ;; *) return $OUTSIDE ;; esac
}

existing() {
	locate "$@" || return
	[ -e "$real" ] || [ -L "$real" ] || return $NOT_FOUND
}

regular() {
	[ ! -d "$real" ] || return $IS_FOLDER
	[ -f "$real" ] || return $NOT_FILE
}

enter() {
	existing "$1" follow || return
	[ -d "$real" ] || return $NOT_FOLDER
	cd -P "$real" || return $DENIED
	inside "$PWD"
}

# describe prints a record with no name, and then a link's target.
describe() {
	existing "$1" && stat -c "${RECORD%??/}" "$real" || return
	[ ! -L "$real" ] || readlink -n "$real"
}

list() {
	enter "$1" || return
	command exec 5<. || return $DENIED
	find . -mindepth 1 -maxdepth 1 -exec stat -c "$RECORD" {} +
}

# hold keeps a file open, so that every range comes from the same one.
hold() {
	existing "$1" follow && regular || return
	command exec 4<"$real" || return $DENIED
	read_link /proc/$$/fd/4 && inside "$target" && stat -L -c "${RECORD%??/}" /proc/$$/fd/4
}

# range OFFSET BLOCKS REST prints 64 KiB blocks of the held file, and REST bytes.
range() {
	{
		dd bs=1 skip="$1" count=0 || return
		[ "$2" = 0 ] || dd bs=65536 count="$2" || return
		[ "$3" = 0 ] || dd bs="$3" count=1
	} </proc/$$/fd/4
}

# aim prepares for receive, so that a bad path is refused before any upload.
aim() {
	locate "$1" follow || return
	[ ! -e "$real" ] || regular || return
	upload=$PWD/.sandboard-upload-$2
	true >"$upload" && rm "$upload"
}

# receive SEAL stores standard input if it ends with SEAL. The end of input alone
# proves nothing: it also comes when the dashboard dies.
receive() {
	cat >"$upload" && [ "$(tail -c ${#1} "$upload")" = "$1" ] &&
		size=$(stat -c %s "$upload") &&
		{ [ ! -f "$real" ] || mode=$(stat -c %a "$real"); } &&
		dd if=/dev/null of="$upload" bs=1 seek=$((size - ${#1})) conv=fsync 2>/dev/null &&
		chmod "${mode:-644}" "$upload" && mkdir -p "${real%/*}" &&
		stat -c "${RECORD%??/}" "$upload" && mv -fT "$upload" "$real" && return
	rm -f "$upload"
	return 1
}

remove() {
	existing "$1" || return
	rm -rf "$real" 2>/dev/null && return
	# Folders that their owner made read-only, such as Go's module cache.
	[ -L "$real" ] || chmod -R u+rwX "$real" 2>/dev/null
	rm -rf "$real"
}

# sockets lists what tar leaves out without a trace. A NUL ends each path.
sockets() {
	enter /workspace && find . -type s -print0
}

pack() {
	enter /workspace || return
	tar -cf - .
	# GNU tar's 1 only says that a file changed meanwhile. Busybox's is a failure.
	case $?:$(tar --version 2>/dev/null) in 0:* | 1:*GNU*) ;; *) return 1 ;; esac
}
