# For each machine that runs workspaces. Add the servers' addresses in a `server_join` block.

client {
  enabled = true

  # It must be at least `workers.drainSeconds`, or Nomad kills a worker that is still pushing its home.
  max_kill_timeout = "5m"

  # Stopping the agent, as for a reboot, first moves the machine's workspaces away.
  drain_on_shutdown {
    deadline = "5m"
  }

  options = {
    # Nomad would otherwise probe the metadata addresses of four clouds, Consul and Vault.
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "raw_exec"
  }
}

# A worker isolates its workspaces itself, with namespaces that Nomad's other drivers do not let it make.
plugin "raw_exec" {
  config {
    enabled = true
  }
}
