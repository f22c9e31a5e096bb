#!/bin/sh
# Ingests the samples, finds the causes of their dead letters, repairs them and replays.
# Usage: demo.sh SLUICE WAREHOUSE, from the root of the repository.
set -eu
program=$1
export SLUICE_WAREHOUSE="$2"
orders=examples/orders/contract.yaml

step() {
	printf '\n### %s\n$ sluice' "$1"
	shift
	for word in "$@"; do
		case $word in *' '*) printf " '%s'" "$word" ;; *) printf ' %s' "$word" ;; esac
	done
	printf '\n'
	"$program" "$@"
}

printf '$ export SLUICE_WAREHOUSE=%s\n' "$SLUICE_WAREHOUSE"
step "Ingest 14 orders, half of them broken" ingest $orders
step "See what broke, and the cures that sluice has found and tried" dlq summary $orders --examples
fix='.user_id //= .userId | .event_ts |= if . < 1e11 then . * 1000 else . end'
step "Try both cures at once: take userId for user_id, and seconds for milliseconds" \
	replay $orders --type SCHEMA_VIOLATION --jq "$fix" --dry-run --show 2
step "Replay with it" replay $orders --type SCHEMA_VIOLATION --jq "$fix"
step "A second stream, with envelopes, nested values and a skip" ingest examples/payments/contract.yaml
if [ -f go.mod ]; then # an archive of sluice has no source to build the producer from
	go run ./examples/avro >"$SLUICE_WAREHOUSE/shipments.avro"
	step "A third stream, in Avro that goavro has written" ingest examples/avro/contract.yaml "$SLUICE_WAREHOUSE/shipments.avro"
fi
step "Ingest the orders again: nothing lands twice, and the counts add up" ingest $orders
