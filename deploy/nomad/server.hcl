# For each of Nomad's three servers. Add their addresses in a `server_join` block.

server {
  enabled          = true
  bootstrap_expect = 3
}
