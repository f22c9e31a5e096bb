apiVersion: v2
name: sluice
description: Lands event streams in Apache Iceberg, each event once
type: application
version: 0.1.0
