# File operations confined to /workspace. envd's own calls follow a link
# anywhere, and fail on a name that is not UTF-8.
#
# $1 is the operation, $2 a path relative to /workspace with printf's escapes,
# and $3 the name of an upload. It needs no more than busybox has.
# script.go reads the exit codes and the records.
missing=70 outside=71 loops=72 not_folder=73 not_file=74
export PATH="/usr/bin:/bin:$PATH" LC_ALL=C TZ=UTC0
unset CDPATH TAR_OPTIONS
umask 022
record='%f/%s/%y/%n/'
staged=.sandboard-upload-
upload=/workspace/$3
rest=$(printf %b. "$2")
rest=${rest%.}

descend() {
	cd -P "$1" || exit 1
	case $PWD/ in "$top"/*) ;; *) exit $outside ;; esac
}

# walk takes $rest one name at a time. It stops in the folder that holds $name,
# which is the last name or the first that is missing. With $1 it follows a
# link in the last place too.
walk() {
	links=0
	while [ -n "$rest" ]; do
		name=${rest%%/*}
		case $rest in */*) rest=${rest#*/} ;; *) rest= ;; esac
		if [ -z "$name" ] || [ "$name" = . ] || [ "$name" = .. ]; then
			descend "./$name"
		elif [ -L "./$name" ] && [ -n "$rest$1" ]; then
			[ $((links += 1)) -le 40 ] || exit $loops
			target=$(readlink "./$name" && echo .) || exit 1
			target=${target%?.}
			case $target in
			/workspace | /workspace/*) descend "$top" && target=.${target#/workspace} ;;
			/*) exit $outside ;;
			esac
			rest=$target${rest:+/$rest}
		elif [ -z "$rest" ] || [ ! -e "./$name" ]; then
			return
		elif [ -d "./$name" ]; then
			descend "./$name"
		else
			exit $not_folder
		fi
	done
	name=.
}

locate() {
	walk "$1"
	[ -e "./$name" ] || [ -L "./$name" ] || exit $missing
}

op_stat() {
	locate
	stat -c "$record" "./$name" || exit 1
	[ ! -L "./$name" ] || readlink "./$name"
}

op_open() {
	locate follow
	[ -f "./$name" ] || exit $not_file
	stat -c "$record" "./$name" && printf '%s/%s\n' "$PWD" "$name"
}

op_enter() {
	locate follow
	[ -d "./$name" ] || exit $not_folder
	descend "./$name"
}

# An entry may vanish between find and stat, which is not a failure.
op_list() {
	op_enter
	find . -mindepth 1 -maxdepth 1 ! -name "$staged*" -exec /bin/sh -c 'stat -c "$0" "$@"; [ $? -le 1 ]' "$record" {} +
}

op_remove() {
	locate
	[ "$name" != . ] || exit $not_file
	rm -rf "./$name" 2>/dev/null && return
	[ -L "./$name" ] || chmod -R u+rwX "./$name"
	rm -rf "./$name"
}

op_commit() {
	walk follow
	case /$rest/ in */../*) exit $missing ;; esac
	while [ -n "$rest" ]; do
		mkdir -p "./$name" || exit 1
		rest=$name/$rest
		walk follow
	done
	mode=644
	if [ -e "./$name" ]; then
		[ -f "./$name" ] || exit $not_file
		mode=$(stat -c %a "./$name") || exit 1
	fi
	# The first move may cross file systems. The second is a rename.
	near=./${upload##*/}.near
	if ! { chmod "$mode" "$upload" && mv -f "$upload" "$near" && entry=$(stat -c "$record" "$near") && mv -fT "$near" "./$name"; }; then
		rm -f "$near"
		exit 1
	fi
	printf '%s\n' "$entry"
	# What a crash of ours left behind.
	set -- "$top/$staged"*
	[ ! -e "$1" ] || find "$@" -prune -type f -mmin +60 -exec rm -f {} + 2>/dev/null
	return 0
}

gnu_tar() { tar --version 2>/dev/null | grep -q GNU; }

# To GNU tar, 1 means that a file changed meanwhile, as a log does.
op_export() {
	if gnu_tar; then
		tar -cf - --format=gnu --hard-dereference --exclude="./$staged*" . || [ $? = 1 ]
	else
		tar -cf - --exclude="./$staged*" .
	fi
}

# Tar leaves sockets out.
op_sockets() { find . -type s -print0 2>/dev/null || true; }

op_import() {
	! gnu_tar || set -- --delay-directory-restore
	tar -xpof "$upload" "$@" && rm -f "$upload"
}

[ -e /workspace ] || exit $missing
cd -P /workspace || exit 1
top=$PWD
"op_$1"
