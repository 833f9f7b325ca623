#!/bin/sh
# Writes .env for docker-compose.yml, with random secrets. One that exists is left alone.
set -eu
file="$(dirname "$0")/../.env"
[ -e "$file" ] && exit
umask 077
{
    for name in REDIS_PASSWORD G2AUDIT_TOKEN G2AUDIT_READ_TOKEN GRAFANA_PASSWORD; do
        echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
    done
    echo "# Remove these two to run without Prometheus, Alertmanager and Grafana."
    echo "COMPOSE_PROFILES=monitoring"
    echo "G2AUDIT_ALERTMANAGER=http://alertmanager:9093"
} >"$file"
