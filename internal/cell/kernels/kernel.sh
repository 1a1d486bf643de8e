# Runs shell cells for Sandboard's guest, in bash or in any POSIX shell. It answers as kernel.py does.
# Each line on descriptor 3 sets __code, __before and __after. The last two set and put back the cell's env.
__newline='
'
__running=
while :; do
  trap : INT
  if [ -n "$__running" ]; then
    __running=
    eval "$__after"
    if [ "$__status" != 0 ]; then
      printf '{"type":"error","name":"ExitStatus","value":"%s","traceback":"exit status %s"}\n' "$__status" "$__status" >&4
    fi
    printf '{"type":"done","status":%s}\n' "$__status" >&4
  fi
  # A signal also ends a read, so only the guest's going ends the shell.
  IFS= read -r __line <&3 || { printf '' >&4 && kill -0 "$PPID" && continue; exit; }
  eval "$__line"
  eval "$__before"
  __running=1
  __status=130
  trap 'continue 1000' INT
  command eval "$__code" 3<&- 4>&-
  __status=$?
done
