# Runs the gateways. Put a load balancer before their port. They register the workers' jobs themselves.
#
#   nomad job run -var host=pawl.example.com gateway.nomad.hcl

variable "host" {
  description = "The name at which clients reach the cluster."
  type        = string
}

variable "node" {
  default = "/usr/bin/node"
}

variable "package" {
  description = "Where pawl is installed. Running the job with another replaces the gateways one at a time."
  default     = "/opt/pawl"
}

variable "settings" {
  description = "The directory that has cluster.yaml, and the certificate in gateway.crt and gateway.key."
  default     = "/etc/pawl"
}

variable "user" {
  default = "pawl"
}

job "pawl-gateway" {
  type = "service"

  group "gateway" {
    count = 2

    network {
      port "https" {
        static = 7411
      }
    }

    update {
      max_parallel     = 1
      health_check     = "task_states"
      min_healthy_time = "10s"
      auto_revert      = true
    }

    task "gateway" {
      driver      = "raw_exec"
      user        = var.user
      kill_signal = "SIGTERM"

      config {
        command = var.node
        args = [
          "${var.package}/bin/pawl.cjs", "serve",
          "--cluster", "${var.settings}/cluster.yaml",
          "--listen", "${NOMAD_ADDR_https}",
          "--cert", "${var.settings}/gateway.crt",
          "--key", "${var.settings}/gateway.key",
          "--allow-host", var.host,
        ]
      }

      resources {
        cpu    = 1000
        memory = 1024
      }
    }
  }
}
