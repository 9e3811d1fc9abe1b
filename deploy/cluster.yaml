# A sample cluster file. Every gateway and every machine has a copy, which only pawl's user may read.
# Check it with `pawl doctor --cluster cluster.yaml`. docs/cluster.md lists all the settings.

postgres: postgres://pawl:PASSWORD@db.internal:5432/pawl?sslmode=verify-full

# Make it once, with `(umask 077; openssl rand -hex 32 > cluster.key)`, and keep a backup.
keyFile: cluster.key

s3:
  url: s3://example-bucket/pawl
  region: eu-west-1
  # For a server other than AWS's:
  # endpoint: https://s3.internal:9000
  # Without these two, pawl finds its keys as the AWS CLI does.
  accessKeyId: ACCESS_KEY_ID
  secretAccessKey: SECRET_ACCESS_KEY

nomad:
  address: https://nomad.internal:4646
  # Only the gateways need these files.
  tokenFile: nomad.token
  caFile: nomad-ca.pem
  user: pawl

workers:
  spares: 2
  idleSeconds: 300
  memory: 2GiB
  directory: /var/lib/pawl
