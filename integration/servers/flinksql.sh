#!/usr/bin/env bash
# flinksql.sh FILE [CONFIGURATION]: runs a script of Flink SQL, with Iceberg's runtime, on a cluster within one process.
# With no lines of configuration, it is a batch job. Flink's temporary files stay beside the script.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
flink=$(echo "${SLUICE_TOOLS:-$HOME/.cache/sluice}"/engines/lib/python*/site-packages/pyflink)
scratch=$(mktemp -d "$(cd "$(dirname "$1")" && pwd)/flink-XXXXXX")
cat >"$scratch/config.yaml" <<-END
	execution.target: local
	table.local-time-zone: UTC
	parallelism.default: 2
	jobmanager.bind-host: 127.0.0.1
	taskmanager.bind-host: 127.0.0.1
	rest.bind-address: 127.0.0.1
	rest.bind-port: 0
	${2:-execution.runtime-mode: batch}
END
FLINK_CONF_DIR=$scratch exec java -Djava.io.tmpdir="$scratch" -Duser.home="$scratch" \
	--add-opens=java.base/java.{util,lang,nio}=ALL-UNNAMED \
	-cp "$flink/lib/*:$("$here/jars.sh" flinksql)/*" "$here/RunSql.java" "$1"
