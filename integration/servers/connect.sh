#!/usr/bin/env bash
# connect.sh PLUGIN BROKER FOLDER CONNECTOR.properties...: runs connectors in Kafka Connect, on loopback, until it is killed.
# PLUGIN names a .pom.xml, and FOLDER keeps the offsets. The JVM starts quickly, unless CONNECT_JAVA has other options for it.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$3/plugins"
ln -sfn "$("$here/jars.sh" "$1")" "$3/plugins/$1"
cat >"$3/worker.properties" <<-END
	bootstrap.servers=$2
	key.converter=org.apache.kafka.connect.json.JsonConverter
	value.converter=org.apache.kafka.connect.json.JsonConverter
	value.converter.replace.null.with.default=false
	offset.storage.file.filename=$3/offsets
	offset.flush.interval.ms=3000
	listeners=http://127.0.0.1:0
	plugin.path=$3/plugins
	plugin.discovery=service_load
END
read -ra options <<<"${CONNECT_JAVA:--Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC}"
exec java "${options[@]}" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
	-cp "$("$here/jars.sh" connect)/*" org.apache.kafka.connect.cli.ConnectStandalone "$3/worker.properties" "${@:4}"
