#!/usr/bin/env bash
# debezium.sh BROKER FOLDER CONNECTOR.properties: runs one Debezium connector in Kafka Connect, on loopback, until it is killed.
# FOLDER keeps its offsets.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$2/plugins"
ln -sfn "$("$here/jars.sh" debezium)" "$2/plugins/debezium"
cat >"$2/worker.properties" <<-END
	bootstrap.servers=$1
	key.converter=org.apache.kafka.connect.json.JsonConverter
	value.converter=org.apache.kafka.connect.json.JsonConverter
	value.converter.replace.null.with.default=false
	offset.storage.file.filename=$2/offsets
	offset.flush.interval.ms=3000
	listeners=http://127.0.0.1:0
	plugin.path=$2/plugins
	plugin.discovery=service_load
END
exec java -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
	-cp "$("$here/jars.sh" connect)/*" org.apache.kafka.connect.cli.ConnectStandalone "$2/worker.properties" "$3"
