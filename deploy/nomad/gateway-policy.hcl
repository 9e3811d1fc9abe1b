# What a gateway's token may do: start, stop and list workers. `pawl doctor` also reads the machines.

namespace "default" {
  capabilities = ["list-jobs", "read-job", "submit-job"]
}

node {
  policy = "read"
}
