// The workspace's DNS server. It gives each name a stand-in address and asks no other server, so no query leaves.
import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { NAME_SERVER } from '../../protocol/home.ts'

/** The stand-in addresses. They lie in 198.18.0.0/15, which is reserved for tests of network devices. */
const ADDRESSES = { first: 0xc6120100, count: 0x1fe00 }
export const ADDRESS_MASK = '255.254.0.0'
const HEADER = 12
const TYPE_A = 1
const [ANSWERED, NO_SUCH_NAME] = [0x8480, 0x8483]

export class Names {
  private readonly addresses = new Map<string, string>()
  private readonly names = new Map<string, string>()

  async listen(): Promise<void> {
    const socket = createSocket('udp4')
    socket.on('message', (query, { port, address }) => {
      const reply = this.answer(query)
      if (reply && port > 0) socket.send(reply, port, address, () => undefined)
    })
    await once(socket.bind(53, NAME_SERVER), 'listening')
    socket.on('error', () => undefined)
  }

  /** The name that an address stands for, or else the address. */
  hostAt(address: string): string {
    return this.names.get(address) ?? address
  }

  answer(query: Buffer): Buffer | undefined {
    const labels: string[] = []
    let at = HEADER
    for (let length = query[at]; length && length < 64; length = query[at]) {
      labels.push(query.toString('latin1', at + 1, at + 1 + length))
      at += 1 + length
    }
    if (query[at] !== 0 || at + 5 > query.length || query.readUInt16BE(4) !== 1) return undefined
    const address = this.addressOf(labels.join('.').toLowerCase())
    const hasRecord = address !== undefined && query.readUInt16BE(at + 1) === TYPE_A
    const header = Buffer.alloc(HEADER)
    query.copy(header, 0, 0, 6)
    header.writeUInt16BE((address ? ANSWERED : NO_SUCH_NAME) | (query.readUInt16BE(2) & 0x100), 2)
    header.writeUInt16BE(Number(hasRecord), 6)
    // The question's name, type A, class IN, a minute to live, and four bytes.
    const record = hasRecord
      ? [0xc0, HEADER, 0, TYPE_A, 0, 1, 0, 0, 0, 60, 0, 4, ...address.split('.').map(Number)]
      : []
    return Buffer.concat([header, query.subarray(HEADER, at + 5), Buffer.from(record)])
  }

  private addressOf(name: string): string | undefined {
    if (/(^|\.)localhost$/.test(name)) return '127.0.0.1'
    if (!/^[\w.-]{1,253}$/.test(name) || /\.(arpa|invalid)$/.test(name)) return undefined
    if (!this.addresses.has(name) && this.addresses.size < ADDRESSES.count) {
      const number = ADDRESSES.first + this.addresses.size
      const address = [24, 16, 8, 0].map((shift) => (number >>> shift) & 0xff).join('.')
      this.addresses.set(name, address)
      this.names.set(address, name)
    }
    return this.addresses.get(name)
  }
}
