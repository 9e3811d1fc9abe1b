import { writeFileSync } from 'node:fs'
import { join } from 'node:path'

let started = 0

/** Runs Node code on the host that sets `server`, and gives the port that it listens on. */
export async function serve(box, code, { host = '127.0.0.1', port = 0 } = {}) {
  const file = join(box.root, `server-${++started}.cjs`)
  writeFileSync(
    file,
    `const [fs, http, https, net, zlib] = ['fs', 'http', 'https', 'net', 'zlib'].map(require)
    const tls = () => ({ key: fs.readFileSync('${box.root}/key.pem'), cert: fs.readFileSync('${box.root}/cert.pem') })
    const note = (line) => fs.appendFileSync('${box.root}/seen', line + '\\n')
    let server; ${code}
    server.listen(${port}, '${host}', () => console.log(server.address().port + '.'))`,
  )
  const { child, until } = box.start(process.execPath, [file])
  let printed = ''
  child.stdout.on('data', (data) => {
    printed += data
  })
  await until('.\n')
  return Number.parseInt(printed, 10)
}

/** A certificate for `tls()`, which the host's tools are told to trust. */
export function certify(box, ...names) {
  const alternatives = names.map((name) => `DNS:${name}`).join()
  box.host(`cd '${box.root}'; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \\
    -subj /CN=test -addext subjectAltName=${alternatives} -keyout key.pem -out cert.pem 2> /dev/null`)
  for (const name of ['CURL_CA_BUNDLE', 'NODE_EXTRA_CA_CERTS']) box.env[name] = join(box.root, 'cert.pem')
}

/** Moves the playground into a network of its own, in which the loopback has these addresses under these names. */
export async function ownNetwork(box, hosts) {
  const lines = Object.entries(hosts).map(([name, address]) => `${address} ${name}\n`)
  writeFileSync(join(box.root, 'hosts'), `127.0.0.1 localhost\n${lines.join('')}`)
  const addresses = [...new Set(Object.values(hosts))].filter((address) => !address.startsWith('127.'))
  const setUp = `PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; ${addresses.map((address) => `ip address add ${address}/32 dev lo;`).join(' ')}
    mount -n --bind '${box.root}/hosts' /etc/hosts; echo up; exec cat`
  const { child, until } = box.start('unshare', ['-Urnm', 'sh', '-ec', setUp])
  await until('up')
  box.prefix = [
    'nsenter',
    '-t',
    String(child.pid),
    '-U',
    '-n',
    '-m',
    '--preserve-credentials',
    'env',
    '-C',
    box.project,
  ]
}
