# PostgreSQL with high availability, for the CloudNativePG operator. It makes the Secret
# flowbus-db-app, whose key `uri` leads to the primary.
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: flowbus-db
spec:
  instances: 3
  imageName: ghcr.io/cloudnative-pg/postgresql:18-standard-trixie  # has pgvector
  postgresql:
    # A result is published after its commit, so a failover must not lose that commit.
    synchronous: {method: any, number: 1}
    parameters:
      max_connections: "400"  # database_connections + 3 for each replica, twice that for ingest
      shared_buffers: 2GB
      autovacuum_naptime: 5s  # new documents are slower to search until a vacuum has passed
  bootstrap:
    initdb:
      database: flowbus
      owner: flowbus
      encoding: UTF8
      localeCType: C.UTF-8
      postInitApplicationSQL:
        - CREATE EXTENSION IF NOT EXISTS vector
  storage:
    size: 100Gi
  resources:
    requests: {cpu: "2", memory: 8Gi}
    limits: {memory: 8Gi}
