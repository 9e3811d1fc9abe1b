# For every Nomad agent of a cluster, beside server.hcl or client.hcl.

data_dir = "/var/lib/nomad"

# Nomad would otherwise call HashiCorp's update server, and look for Consul. pawl needs neither.
disable_update_check = true

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

# Whoever can register a job can run any command on the machines, so every request needs a token.
acl {
  enabled = true
}

# Add a `tls` block with your own certificates. Without one, any machine on the network can join as a client.
