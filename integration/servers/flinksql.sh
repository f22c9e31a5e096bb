#!/usr/bin/env bash
# flinksql.sh FILE: runs a script of Flink SQL, with Iceberg's runtime, on a cluster within one process.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
flink=$(echo "${SLUICE_TOOLS:-$HOME/.cache/sluice}"/engines/lib/python*/site-packages/pyflink)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cat >"$scratch/config.yaml" <<-END
	execution.target: local
	execution.runtime-mode: batch
	table.local-time-zone: UTC
	parallelism.default: 2
	jobmanager.bind-host: 127.0.0.1
	taskmanager.bind-host: 127.0.0.1
	rest.bind-address: 127.0.0.1
	rest.bind-port: 0
END
FLINK_CONF_DIR=$scratch java -Djava.io.tmpdir="$scratch" -Duser.home="$scratch" \
	--add-opens=java.base/java.{util,lang,nio}=ALL-UNNAMED \
	-cp "$flink/lib/*:$("$here/jars.sh" flinksql)/*" "$here/RunSql.java" "$1"
