#!/usr/bin/env bash
# A real Apache Kafka broker (KRaft) on loopback, from Maven's jars.
#
#   kafka.sh start | stop | restart   stop deletes its topics; restart keeps them
#   kafka.sh tool CLASS ARGS...       one of Kafka's tools, such as ConsoleProducer
#
# It takes plain clients on KAFKA_PORT (9092), and SASL clients two ports higher.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
tools=${SLUICE_TOOLS:-$HOME/.cache/sluice}
port=${KAFKA_PORT:-9092}
jars=$tools/kafka-$(cksum <"$here/kafka.pom.xml" | cut -d' ' -f1)
state=$tools/kafka-on-$port

install() {
	[[ -d $jars ]] && return
	if ! command -v mvn >/dev/null && [[ $(id -u) == 0 ]] && command -v apt-get >/dev/null; then
		apt-get update -qq && apt-get install -qqy maven default-jre-headless
	fi
	command -v mvn >/dev/null || { echo "Kafka needs Java 17 and Maven; install them" >&2 && exit 1; }
	mvn -q -B -f "$here/kafka.pom.xml" org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DincludeScope=runtime -DexcludeArtifactIds=log4j-slf4j-impl,log4j-slf4j2-impl -DoutputDirectory="$jars.partial"
	mv "$jars.partial" "$jars"
}

java=(java -Xmx768m -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$jars/*")

is_running() { [[ -f $state/pid ]] && ps -o args= -p "$(cat "$state/pid")" | grep -qF "$state/server.properties"; }

format() {
	local security=org.apache.kafka.common.security
	mkdir -p "$state"
	cat >"$state/server.properties" <<-END
		process.roles=broker,controller
		node.id=1
		controller.quorum.voters=1@127.0.0.1:$((port + 1))
		listeners=PLAINTEXT://127.0.0.1:$port,CONTROLLER://127.0.0.1:$((port + 1)),SASL://127.0.0.1:$((port + 2))
		listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_PLAINTEXT
		controller.listener.names=CONTROLLER
		sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
		listener.name.sasl.plain.sasl.jaas.config=$security.plain.PlainLoginModule required user_tester="for-tests";
		listener.name.sasl.scram-sha-256.sasl.jaas.config=$security.scram.ScramLoginModule required;
		listener.name.sasl.scram-sha-512.sasl.jaas.config=$security.scram.ScramLoginModule required;
		listener.name.sasl.oauthbearer.sasl.jaas.config=$security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
		log.dirs=$state/data
		offsets.topic.replication.factor=1
		offsets.topic.num.partitions=1
		transaction.state.log.replication.factor=1
		transaction.state.log.min.isr=1
		transaction.state.log.num.partitions=1
		group.initial.rebalance.delay.ms=0
		log.cleaner.backoff.ms=500
	END
	"${java[@]}" kafka.tools.StorageTool format --cluster-id c2x1aWNlLWZvci10ZXN0cw --config "$state/server.properties" \
		--add-scram 'SCRAM-SHA-256=[name=tester,password=for-tests]' --add-scram 'SCRAM-SHA-512=[name=tester,password=for-tests]' >/dev/null
}

start() {
	is_running && return
	install
	[[ -d $state/data ]] || format
	nohup "${java[@]}" kafka.Kafka "$state/server.properties" >>"$state/log" 2>&1 </dev/null &
	echo $! >"$state/pid"
	for _ in $(seq 60); do
		sleep 1
		is_running || break
		if (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
			echo "Kafka listens on 127.0.0.1:$port"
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

case ${1:-} in
start) start ;;
stop) halt && rm -rf "$state" ;;
restart) halt && start ;;
tool) install && exec "${java[@]}" "org.apache.kafka.tools.$2" "${@:3}" ;;
*) sed -n '2,7s/^# \{0,1\}//p' "$0" >&2 && exit 2 ;;
esac
