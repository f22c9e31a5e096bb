#!/usr/bin/env bash
# Beam's job server for Flink, on loopback, from Maven's jars. It runs each job
# on a Flink cluster within itself, and starts its workers as processes.
#
#   flink.sh start | stop
#
# It takes jobs on FLINK_PORT (8099), and their files one port lower.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
port=${FLINK_PORT:-8099}
state=${SLUICE_TOOLS:-$HOME/.cache/sluice}/flink-on-$port
# shellcheck source=integration/servers/daemon.sh
source "$here/daemon.sh"

start() {
	is_running && return
	jars=$("$here/jars.sh" flink)
	mkdir -p "$state/tmp"
	cat >"$state/config.yaml" <<-END
		jobmanager.bind-host: 127.0.0.1
		taskmanager.bind-host: 127.0.0.1
		rest.bind-address: 127.0.0.1
	END
	launch Flink "$port" java -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.io.tmpdir="$state/tmp" \
		--add-opens java.base/java.util=ALL-UNNAMED --add-opens java.base/java.lang=ALL-UNNAMED \
		-Dorg.slf4j.simpleLogger.showDateTime=true -Dorg.slf4j.simpleLogger.log.org.apache.flink=warn -cp "$jars/*" \
		-Djava.net.preferIPv4Stack=true --add-opens java.base/java.net=ALL-UNNAMED "$here/OnLoopback.java" \
		org.apache.beam.runners.flink.FlinkJobServerDriver --job-host 127.0.0.1 --job-port "$port" --artifact-port $((port - 1)) \
		--expansion-port -1 --artifacts-dir "$state/artifacts" --flink-master '[local]' --flink-conf-dir "$state"
	echo "Its log, with the workers', is $state/log"
}

case ${1:-} in
start) start ;;
stop) halt && rm -rf "$state" ;;
*) sed -n '2,7s/^# \{0,1\}//p' "$0" >&2 && exit 2 ;;
esac
