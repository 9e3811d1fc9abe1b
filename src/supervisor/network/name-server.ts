// The workspace's DNS server. It asks no other server, only the daemon, which looks up the names that the rules allow.
// Any other name gets a stand-in address, so that a connection to it can be asked about or denied by name.
import { createSocket } from 'node:dgram'
import { once } from 'node:events'
import { createServer, isIP, type Socket } from 'node:net'
import { type Answer, decode, encode, type Packet, type Question } from 'dns-packet'
import { NAME_SERVER } from '../../protocol/home.ts'
import { type Asker, type Lookup, RECORD_TYPES, type RecordType } from '../../protocol/supervisor.ts'
import type { AddressBook } from './address-book.ts'

const FLAGS = { response: 0x8480, truncated: 0x200, recursionDesired: 0x100 }
const CODES = { failed: 2, missing: 3 }
/** The host's resolver does not tell how long an answer may be kept. */
const TTL_SECONDS = 30
const DATAGRAM_BYTES = 512
const STREAM_BYTES = 65_535
const MOST_PENDING = 512
const IDLE_MS = 30_000

export interface Upstream {
  /** The process that has a socket on this port. */
  askerAt(protocol: 'udp' | 'tcp', port: number): Asker | undefined
  lookUp(asker: Asker, name: string, type: RecordType): Promise<Lookup>
}

interface Reply {
  code?: number
  data: unknown[]
}

export class NameServer {
  private readonly book: AddressBook
  private readonly upstream: Upstream
  private pending = 0

  constructor(book: AddressBook, upstream: Upstream) {
    this.book = book
    this.upstream = upstream
  }

  async listen(): Promise<void> {
    const socket = createSocket('udp4', async (query, { port, address }) => {
      const reply = await this.answer(query, 'udp', port)
      if (reply && port > 0) socket.send(reply, port, address, () => undefined)
    })
    const server = createServer((client) => this.serve(client))
    await Promise.all([socket.bind(53, NAME_SERVER), server.listen(53, NAME_SERVER)].map((it) => once(it, 'listening')))
    // If descriptors run out, lose one query and not the whole workspace.
    for (const each of [socket, server]) each.on('error', () => undefined)
  }

  /** Answers over TCP, to which a client turns when an answer does not fit in a datagram. */
  private serve(client: Socket): void {
    let rest = Buffer.alloc(0)
    client.on('error', () => undefined).setTimeout(IDLE_MS, () => client.destroy())
    client.on('data', (chunk: Buffer) => {
      rest = Buffer.concat([rest, chunk])
      while (rest.length >= 2 && rest.length >= 2 + rest.readUInt16BE()) {
        const query = rest.subarray(2, 2 + rest.readUInt16BE())
        rest = rest.subarray(2 + query.length)
        void this.answer(query, 'tcp', client.remotePort ?? 0).then((reply) => {
          if (!reply || client.writableNeedDrain) client.destroy()
          else client.write(Buffer.concat([Buffer.of(reply.length >> 8, reply.length & 0xff), reply]))
        })
      }
    })
  }

  /** Returns undefined for a query that is dropped. */
  async answer(bytes: Buffer, protocol: 'udp' | 'tcp', port: number): Promise<Buffer | undefined> {
    if (this.pending >= MOST_PENDING) return undefined
    this.pending++
    try {
      const { id, type, flags = 0, questions = [] } = decode(bytes)
      const [question] = questions
      if (type !== 'query' || !question || questions.length > 1) return undefined
      const { code = 0, data } = await this.resolve(question, () => this.upstream.askerAt(protocol, port))
      const head = FLAGS.response | (flags & FLAGS.recursionDesired) | code
      const packet: Packet = { id, type: 'response', flags: head, questions }
      const answers = data.map((each) => ({ ...question, ttl: TTL_SECONDS, data: each }) as Answer)
      const whole = encode({ ...packet, answers })
      const fits = whole.length <= (protocol === 'udp' ? DATAGRAM_BYTES : STREAM_BYTES)
      return fits ? whole : encode({ ...packet, flags: head | FLAGS.truncated })
    } catch {
      // The query is malformed, and its sender gives up by itself.
      return undefined
    } finally {
      this.pending--
    }
  }

  private async resolve(question: Question, findAsker: () => Asker | undefined): Promise<Reply> {
    const name = question.name.toLowerCase()
    const type = RECORD_TYPES.find((each) => each === question.type)
    if (/(^|\.)localhost$/.test(name)) return { data: type === 'A' ? ['127.0.0.1'] : [] }
    if (!/^[\w.-]{1,253}$/.test(name) || /\.(in-addr\.arpa|ip6\.arpa|invalid)$/.test(name))
      return { code: CODES.missing, data: [] }
    const asker = type && findAsker()
    const found = asker ? await this.upstream.lookUp(asker, name, type) : undefined
    if (found?.outcome === 'missing' || found?.outcome === 'failed') return { code: CODES[found.outcome], data: [] }
    if (found?.outcome === 'records')
      return { data: type === 'TXT' ? (found.records as string[][]).map(toStrings) : found.records }
    if (asker && found?.outcome === 'addresses' && this.book.add(asker.pid, name, found.addresses))
      return { data: found.addresses.filter((address) => isIP(address) === (type === 'A' ? 4 : 6)) }
    if (type !== 'A') return { data: [] }
    const standIn = this.book.standInFor(name)
    return standIn ? { data: [standIn] } : { code: CODES.failed, data: [] }
  }
}

/** The strings of a TXT record are bytes, which Node gives as Latin-1. */
function toStrings(record: string[]): Buffer[] {
  return record.map((text) => Buffer.from(text, 'latin1'))
}
