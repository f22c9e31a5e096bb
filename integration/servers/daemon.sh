# shellcheck shell=bash
# What the servers' scripts share. They set $state, a folder that the server's command line names.

is_running() { [[ -f ${state:?}/pid ]] && ps -o args= -p "$(cat "$state/pid")" | grep -qF "$state"; }

# launch NAME PORT COMMAND...: starts a server, and waits until it listens.
launch() {
	nohup "${@:3}" >>"$state/log" 2>&1 </dev/null &
	echo $! >"$state/pid"
	for _ in $(seq 120); do
		sleep 0.5
		is_running || break
		if (: <>"/dev/tcp/127.0.0.1/$2") 2>/dev/null; then
			echo "$1 listens on 127.0.0.1:$2"
			return
		fi
	done
	tail -n 20 "$state/log" >&2
	exit 1
}

halt() {
	is_running && kill "$(cat "$state/pid")"
	while is_running; do sleep 0.2; done
}
