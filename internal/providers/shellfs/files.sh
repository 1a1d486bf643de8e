# File operations that keep to /workspace, for a POSIX shell in a sandbox. They
# use only what busybox and GNU tools have in common. errors.go reads these statuses.
NOT_FOUND=10 OUTSIDE=11 LOOP=12 NOT_FOLDER=13 NOT_FILE=14 IS_FOLDER=15 DENIED=16

# A provider may set these afterwards. TOP is where /workspace really is. Names
# that start with HIDDEN are left out of listings and archives.
TOP=/workspace HIDDEN=

# The system's tools come before any that the sandbox's PATH finds in /workspace.
export PATH="/usr/bin:/bin:$PATH" LC_ALL=C TZ=UTC0
unset CDPATH TAR_OPTIONS

# Formats for stat, which record.go reads. No name holds a slash, so a slash ends it.
RECORD='%f %s %i %Y %y|'
NAMED_RECORD="$RECORD%n/"

# Command substitution drops final newlines, which a target may have.
read_link() {
	target=$(readlink -n "$1" && echo x) || return
	target=${target%x}
}

# locate PATH [follow] sets real to where PATH leads, which need not exist, and
# enters the deepest folder on the way that does. It takes one name at a time, so
# that a link out of /workspace tells nothing about what is there.
locate() {
	[ -d "$TOP" ] || return $NOT_FOUND
	real=$TOP rest=${1#/workspace}/ links=0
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
			[ "$real" != "$TOP" ] || return $OUTSIDE
			real=${real%/*}
		elif [ -L "$real/$name" ] && [ -n "$rest$2" ]; then
			[ $((links += 1)) -le 40 ] || return $LOOP
			read_link "$real/$name" || return
			case $target in
			/workspace | /workspace/*) real=$TOP target=${target#/workspace} ;;
			/*) return $OUTSIDE ;;
			esac
			rest=$target/$rest
		else
			real=$real/$name
		fi
	done
	[ "$real" != "$TOP" ] || cd -P "$TOP" || return $DENIED
	inside "$PWD"
}

# inside catches a link that was put in place after locate had looked.
inside() {
	case $1 in "$TOP" | "$TOP"/*) ;; *) return $OUTSIDE ;; esac
}

locate_existing() {
	locate "$@" || return
	[ -e "$real" ] || [ -L "$real" ] || return $NOT_FOUND
}

need_regular() {
	[ ! -d "$real" ] || return $IS_FOLDER
	[ -f "$real" ] || return $NOT_FILE
}

locate_file() { locate_existing "$1" follow && need_regular; }

# locate_destination finds where a write lands: on a regular file, or on nothing.
locate_destination() {
	locate "$1" follow || return
	[ ! -e "$real" ] || need_regular
}

enter() {
	locate_existing "$1" follow || return
	[ -d "$real" ] || return $NOT_FOLDER
	cd -P "$real" || return $DENIED
	inside "$PWD"
}

# describe prints a record, and then a link's target.
describe() {
	locate_existing "$1" && stat -c "$RECORD" "$real" || return
	[ ! -L "$real" ] || readlink -n "$real"
}

list() {
	enter "$1" || return
	command exec 5<. || return $DENIED
	find . -mindepth 1 -maxdepth 1 ${HIDDEN:+! -name "$HIDDEN*"} -exec stat -c "$NAMED_RECORD" {} +
}

# walk DIR NAME... describes all that lies under DIR, and last what lies in folders
# with those names. No path holds two slashes in a row, so they end one.
walk() {
	enter "$1" || return
	command exec 5<. || return $DENIED
	shift
	names= inside= failed=0
	for name; do
		names="$names -o -name $name" inside="$inside -o -path */$name/*"
	done
	set -- ${HIDDEN:+! -name "$HIDDEN*"} -exec stat -c "$RECORD%n//" {} +
	set -f
	find . -mindepth 1 \( ${names# -o} \) -prune "$@" -o ! \( ${names# -o} \) "$@" || failed=1
	find . -mindepth 1 \( ${inside# -o} \) "$@" || failed=1
	set +f
	return $failed
}

# replace_with FILE renames FILE to the destination that was located, keeps the
# mode of what it replaces, and prints its record.
replace_with() {
	mode=644
	[ ! -f "$real" ] || mode=$(stat -c %a "$real") || return
	chmod "$mode" "$1" && mkdir -p "${real%/*}" && stat -c "$RECORD" "$1" && mv -fT "$1" "$real"
}

remove() {
	locate_existing "$1" || return
	rm -rf "$real" 2>/dev/null && return
	# Folders that their owner made read-only, such as Go's module cache.
	[ -L "$real" ] || chmod -R u+rwX "$real" 2>/dev/null
	rm -rf "$real"
}

# sockets lists what tar leaves out without a trace. A NUL ends each path. What
# find cannot read, tar cannot either, so its failures are left to pack.
sockets() {
	enter /workspace || return
	find . -type s -print0 2>/dev/null || true
}

gnu_tar() {
	case $(tar --version 2>/dev/null) in *GNU*) ;; *) return 1 ;; esac
}

pack() {
	enter "$1" || return
	set -- ${HIDDEN:+"--exclude=./$HIDDEN*"} .
	if gnu_tar; then
		# Its 1 only says that a file changed meanwhile, as a log does.
		tar -cf - --format=gnu --sparse --hard-dereference "$@" || [ $? = 1 ]
	else
		tar -cf - "$@"
	fi
}
