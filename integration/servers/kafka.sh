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
state=$tools/kafka-on-$port
# shellcheck source=integration/servers/daemon.sh
source "$here/daemon.sh"

install() { java=(java -Xmx768m -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$("$here/jars.sh" kafka)/*"); }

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
	launch Kafka "$port" "${java[@]}" kafka.Kafka "$state/server.properties"
}

case ${1:-} in
start) start ;;
stop) halt && rm -rf "$state" ;;
restart) halt && start ;;
tool) install && exec "${java[@]}" "org.apache.kafka.tools.$2" "${@:3}" ;;
*) sed -n '2,7s/^# \{0,1\}//p' "$0" >&2 && exit 2 ;;
esac
