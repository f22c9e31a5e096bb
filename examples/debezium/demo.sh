#!/usr/bin/env bash
# Mirrors a PostgreSQL database through Debezium, and reads the mirror with PyIceberg.
# Usage: demo.sh SLUICE WAREHOUSE, as `make demo-cdc` does after it has installed the servers and started the broker.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
servers=$here/../../integration/servers
tools=${SLUICE_TOOLS:-$HOME/.cache/sluice}
program=$1
export SLUICE_WAREHOUSE=$2
broker=127.0.0.1:${KAFKA_PORT:-9092}
postgres=$(readlink -f "$tools/postgresql")
scratch=$(mktemp -d)
started=()
trap 'kill "${started[@]}" 2>/dev/null; wait; rm -rf "$scratch"' EXIT

as_owner=()
if [[ $(id -u) == 0 ]]; then # which PostgreSQL refuses to run as
	chown nobody "$scratch"
	as_owner=(setpriv --reuid nobody --regid nogroup --clear-groups)
fi
sql() { echo "sql> $1" && "$postgres/psql" -qX -h 127.0.0.1 -p 15432 -U demo postgres -c "$1"; }
mirror() { "$tools/venv/bin/python" -B "$servers/../python/read_pyiceberg.py" "$SLUICE_WAREHOUSE" shop.accounts 2>/dev/null | sort; }
show_once() {
	for _ in {1..60}; do
		rows=$(mirror) && [[ $rows == *$1* ]] && printf 'shop.accounts:\n%s\n' "$rows" && return
		sleep 1
	done
	echo "the mirror has not changed; the logs say:" && tail -n 20 "$scratch"/*.log && return 1
}

echo "### Start PostgreSQL, with two accounts"
(cd / && "${as_owner[@]}" "$postgres/initdb" -D "$scratch/data" -U demo -A trust --no-sync --no-locale -E UTF8 >/dev/null)
(cd / && exec "${as_owner[@]}" "$postgres/postgres" -D "$scratch/data" -h 127.0.0.1 -p 15432 -k '' -c wal_level=logical) 2>"$scratch/postgres.log" &
started+=($!)
until "$postgres/pg_isready" -q -h 127.0.0.1 -p 15432 -U demo; do kill -0 $! && sleep 0.2; done
sql "create table accounts (id bigint primary key, plan text, balance numeric(12,2))"
sql "insert into accounts values (1, 'free', 0), (2, 'team', 999.50)"

printf '\n### Start Debezium, and follow its topics\n'
"$servers/kafka.sh" tool TopicCommand --bootstrap-server "$broker" --delete --if-exists --topic 'shop\.public\..*'
"$servers/connect.sh" debezium "$broker" "$scratch" "$here/connector.properties" >"$scratch/debezium.log" 2>&1 &
started+=($!)
mkdir -p "$SLUICE_WAREHOUSE"
contract=$SLUICE_WAREHOUSE/contract.yaml
sed "s/127.0.0.1:9092/$broker/" "$here/contract.yaml" | tee "$contract"
echo "\$ sluice ingest contract.yaml --follow --commit-every 1s &"
"$program" ingest "$contract" --follow --commit-every 1s >"$scratch/sluice.log" 2>&1 &
started+=($!)
show_once 999.50

printf '\n### Delete a row, add a column, and update a row\n'
sql "delete from accounts where id = 2"
sql "alter table accounts add country text"
sql "update accounts set plan = 'team', balance = 49.90, country = 'NZ' where id = 1"
show_once NZ

printf '\n$ sluice audit contract.yaml --deep\n'
"$program" audit "$contract" --deep
