// Nomad for a local cluster: one server, and a client on each machine. They start from the files in deploy/nomad/, which
// turn off Nomad's probes of cloud metadata addresses, Consul and its update server.
import { mkdirSync, readlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { AS_USER, addressOf, HUB, TIED } from './network.js'
import { Service, until } from './programs.js'

export const NOMAD_ADDRESS = `http://${HUB}:4646`
const deployed = (name) => fileURLToPath(new URL(`../../deploy/nomad/${name}`, import.meta.url))

/** The command of an agent. `settings` is HCL that overrides the deployed files. */
function agent(cluster, role, name, address, settings) {
  const file = join(cluster.root, `${name}.hcl`)
  const advertised = ['http', 'rpc', 'serf'].map((protocol) => `${protocol} = "${address}"`).join('\n')
  writeFileSync(file, `name = "${name}"\nbind_addr = "${address}"\nadvertise {\n${advertised}\n}\n${settings}\n`)
  const files = [deployed('agent.hcl'), deployed(`${role}.hcl`), file]
  return [cluster.programs.nomad, 'agent', ...files.map((each) => `-config=${each}`)]
}

/** The service's `cli` runs Nomad's command line as the operator, and `tokenFile` has the gateways' token. */
export async function startNomadServer(cluster) {
  const env = { NOMAD_ADDR: NOMAD_ADDRESS }
  const cli = (...args) => cluster.network.run([cluster.programs.nomad, ...args], env)
  const settings = `data_dir = ${JSON.stringify(join(cluster.hub, 'nomad'))}\nserver { bootstrap_expect = 1 }`
  const service = await cluster.startService({
    name: 'nomad',
    command: agent(cluster, 'server', 'server', HUB, settings),
    isReady: () => cluster.network.run(['curl', '-sSf', `${NOMAD_ADDRESS}/v1/status/leader`]),
  })
  env.NOMAD_TOKEN = JSON.parse(await until("Nomad's first token", () => cli('acl', 'bootstrap', '-json'))).SecretID
  await cli('acl', 'policy', 'apply', 'pawl-gateway', deployed('gateway-policy.hcl'))
  const tokenFile = join(cluster.hub, 'nomad.token')
  writeFileSync(tokenFile, JSON.parse(await cli('acl', 'token', 'create', '-policy=pawl-gateway', '-json')).SecretID)
  // A client that registers before the keyring is ready is refused, and waits long before it tries again.
  await until("Nomad's keyring", async () => (await cli('operator', 'root', 'keyring', 'list')).includes('active'))
  return Object.assign(service, { cli, env, tokenFile })
}

/**
 * The first process of a machine. It mounts the machine's own disk, hides the servers' files, and waits for its network
 * cable. It stays as the parent of Nomad's agent, to reap orphans.
 */
const BOOT = `name=$1 address=$2 disk=$3 mounted=$4 hub=$5; shift 5
  hostname "$name"; mount -n --bind "$disk" "$mounted"; mount -n -t tmpfs none "$hub"; read plugged
  ip link set lo up; ip address add "$address/24" dev eth0; ip link set eth0 up
  "$@" & wait`

/** A machine has its own network, processes and disk. `kill` is a loss of power, and `start` boots it again. */
export class Machine extends Service {
  constructor(cluster, number) {
    const [name, address] = [`machine-${number}`, addressOf(number)]
    const disk = join(cluster.hub, name)
    // The machines share this one's processors and memory, so each claims a fixed amount.
    const settings = `data_dir = ${JSON.stringify(join(cluster.disk, 'nomad'))}
      client {
        servers = ["${HUB}:4647"]
        network_interface = "eth0"
        cpu_total_compute = 16000
        memory_total_mb = 16384
      }`
    const namespaces = ['unshare', '--net', '--uts', '--pid', '--mount-proc', '--kill-child']
    const boot = ['sh', '-ec', BOOT, 'boot', name, address, disk, cluster.disk, cluster.hub]
    const client = [...AS_USER, ...agent(cluster, 'client', name, address, settings)]
    super({
      name,
      command: [...cluster.network.enter, ...TIED, ...namespaces, ...boot, ...client],
      env: cluster.env,
      log: join(cluster.logs, `${name}.log`),
      prepare: (child) => this.plugIn(child),
      isReady: async () => {
        await cluster.network.run(['curl', '-sSf', `http://${address}:4646/v1/agent/health`])
        const { Status, Drivers } = await this.node()
        return Status === 'ready' && Drivers.raw_exec.Healthy
      },
    })
    Object.assign(this, { cluster, address, disk })
    mkdirSync(disk)
  }

  async plugIn(child) {
    const { network } = this.cluster
    const namespaceOf = (pid) => readlinkSync(`/proc/${pid}/ns/net`)
    const others = [process.pid, network.relay.pid].map(namespaceOf)
    await until(`the network of ${this.name}`, () => !this.isRunning || !others.includes(namespaceOf(child.pid)))
    // The kernel may not yet have removed the cable of the machine's last life.
    const script = `ip link delete "$1" 2> /dev/null || :
      ip link add name "$1" type veth peer name eth0 netns "$2"; ip link set "$1" master hub up`
    await network.run(['sh', '-ec', script, 'sh', this.name, String(child.pid)])
    child.stdin.end('\n')
  }

  /** Nomad's record of this machine. */
  async node() {
    const nodes = JSON.parse(await this.cluster.nomad.cli('node', 'status', '-json'))
    return nodes.find(({ Name }) => Name === this.name)
  }

  /** Moves the workers away, and waits until they have gone. The machine gets no more until `undrain`. */
  async drain() {
    await this.cluster.nomad.cli('node', 'drain', '-enable', '-yes', (await this.node()).ID)
  }

  async undrain() {
    await this.cluster.nomad.cli('node', 'eligibility', '-enable', (await this.node()).ID)
  }

  /** Takes the machine off the bridge. It keeps running, and its packets vanish. */
  async cutOff() {
    await this.cluster.network.run(['ip', 'link', 'set', this.name, 'nomaster'])
  }

  async reconnect() {
    await this.cluster.network.run(['ip', 'link', 'set', this.name, 'master', 'hub'])
  }

  stop() {
    return super.stop('SIGKILL')
  }
}
