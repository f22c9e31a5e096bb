#!/usr/bin/env bash
# Follows a topic while orders arrive, shows the dead-letter topic, and replays.
# Usage: demo.sh SLUICE WAREHOUSE, with the broker of `make kafka` running.
set -euo pipefail
here=$(dirname "$0")
program=$1
export SLUICE_WAREHOUSE=$2
broker=127.0.0.1:${KAFKA_PORT:-9092}
raw=e00-order-completed-raw
dead=e00-dlq-order-completed
kafka() { "$here/../../integration/servers/kafka.sh" tool "$1" --bootstrap-server "$broker" "${@:2}"; }

contract=$here/contract.yaml
if [[ $broker != *:9092 ]]; then
	mkdir -p "$SLUICE_WAREHOUSE"
	sed "s/127.0.0.1:9092/$broker/" "$contract" >"$SLUICE_WAREHOUSE/contract.yaml"
	contract=$SLUICE_WAREHOUSE/contract.yaml
fi

echo "### Make the topics $raw and $dead anew"
kafka TopicCommand --delete --if-exists --topic "$raw|$dead"
kafka TopicCommand --create --topic $raw --partitions 3
kafka TopicCommand --create --topic $dead

printf '\n### Follow it, and send nine orders\n$ sluice ingest %s --follow --commit-every 1s &\n' "$contract"
"$program" ingest "$contract" --follow --commit-every 1s &
follower=$!
trap 'kill $follower' EXIT
kafka ConsoleProducer --topic $raw <"$here/records.jsonl"

printf '\n### The three that are broken also reach %s\n' $dead
kafka consumer.ConsoleConsumer --topic $dead --partition 0 --offset earliest --max-messages 3 --timeout-ms 60000 | cut -c1-260

printf '\n### SIGTERM makes a last commit\n'
trap - EXIT
kill $follower
wait $follower

fix='.event_ts *= 1000'
printf "\n### Two have their time in seconds\n\$ sluice replay %s --type SCHEMA_VIOLATION --jq '%s'\n" "$contract" "$fix"
"$program" replay "$contract" --type SCHEMA_VIOLATION --jq "$fix"
