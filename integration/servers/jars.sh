#!/usr/bin/env bash
# jars.sh NAME: fetches what NAME.pom.xml lists from Maven, once, and prints the folder of the jars.
set -euo pipefail
pom=$(cd "$(dirname "$0")" && pwd)/$1.pom.xml
jars=${SLUICE_TOOLS:-$HOME/.cache/sluice}/$1-$(cksum <"$pom" | cut -d' ' -f1)

if [[ ! -d $jars ]]; then
	if ! command -v mvn >/dev/null && [[ $(id -u) == 0 ]] && command -v apt-get >/dev/null; then
		{ apt-get update -qq && apt-get install -qqy maven default-jre-headless; } >&2
	fi
	command -v mvn >/dev/null || { echo "$1 needs Java 17 and Maven; install them" >&2 && exit 1; }
	mvn -q -B -f "$pom" org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
		-DincludeScope=runtime -DexcludeArtifactIds=log4j-slf4j-impl,log4j-slf4j2-impl -DoutputDirectory="$jars.partial" >&2
	mv "$jars.partial" "$jars"
fi
echo "$jars"
