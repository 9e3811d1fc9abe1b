import { writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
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

/**
 * Gives a playground in `ownNetwork` a DNS server. `zone` has each name's records by type, and can be changed through
 * the result's `set`. `asked` lists the names that have reached the server. It holds its answers back while a file
 * `stalled` lies in the playground's root.
 */
export async function ownNameServer(box, zone) {
  const set = (records) => writeFileSync(join(box.root, 'zone'), JSON.stringify(records))
  set(zone)
  box.host(`cd '${box.root}'; echo 'nameserver 127.0.0.53' > resolv.conf; : > asked; sed 's/^hosts:.*/hosts: files dns/' /etc/nsswitch.conf > nsswitch.conf
    for file in resolv.conf nsswitch.conf; do mount -n --bind $file /etc/$file; done`)
  await serve(
    box,
    `const packet = require('${createRequire(import.meta.url).resolve('dns-packet')}')
    const answer = ({ id, questions }) => {
      const [{ name, type }] = questions, records = JSON.parse(fs.readFileSync('${box.root}/zone'))[name]
      fs.appendFileSync('${box.root}/asked', name + '\\n')
      const answers = (records?.[type] ?? []).map((data) => ({ name, type, data }))
      return { id, questions, answers, type: 'response', flags: records ? 0x180 : 0x183 }
    }
    const udp = require('dgram').createSocket('udp4', (query, from) => {
      const reply = answer(packet.decode(query))
      const bytes = packet.encode(packet.encodingLength(reply) > 512 ? { ...reply, answers: [], flags: 0x380 } : reply)
      const send = () => fs.existsSync('${box.root}/stalled') ? setTimeout(send, 20) : udp.send(bytes, from.port, from.address)
      send()
    }).bind(53, '127.0.0.53')
    server = net.createServer((client) => client.on('error', () => {}).on('data', (query) => client.write(packet.streamEncode(answer(packet.streamDecode(query))))))`,
    { host: '127.0.0.53', port: 53 },
  )
  return { set, asked: () => [...new Set(box.host(`cat '${box.root}/asked'`).split('\n').filter(Boolean))].sort() }
}
