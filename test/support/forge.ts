// Makes exports as anyone could who has read docs/format.md. It shares no code with pawl.
import { createHash, generateKeyPairSync, sign } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { deflateRawSync } from 'node:zlib'

export const AT = '2026-01-01T00:00:00.000Z'

export class Forgery {
  objects = new Map()

  object(data) {
    const bytes = Buffer.from(typeof data === 'string' || Buffer.isBuffer(data) ? data : JSON.stringify(data))
    const id = createHash('sha256').update(bytes).digest('base64url')
    this.objects.set(id, bytes)
    return id
  }

  record(value) {
    const bytes = deflateRawSync(JSON.stringify(value))
    return { content: this.object(bytes), size: bytes.length }
  }

  file = (name, text, stamp = '') => ['file', name, 0o644, '0', '', this.object(text), text.length, stamp]
  link = (name, target) => ['link', name, 0o777, '0', '', target]
  /** Every directory claims the same digest. */
  directory = (name, ...rows) => ['dir', name, 0o755, '0', '', this.object(rows), 'digest']
  checkpoint = (...rows) => this.object([this.directory('project', ...rows)])

  passedCheck(inputs) {
    const check = { name: 'unit', command: ['true'], cwd: '.', inputs: this.record(inputs) }
    return { type: 'checked', ...check, at: AT, passed: true, external: false }
  }

  step(number, kind, base, head, ...events) {
    const started = { type: 'started', kind, at: AT, actor: 'someone', trigger: 'cli', command: ['step', `${number}`] }
    return [started, ...events, { type: 'ended', at: AT, base, head, exitCode: 0 }].map((event) => [number, event])
  }

  write(file, { head, base = this.checkpoint(), events = [], ...more }) {
    const { publicKey, privateKey } = generateKeyPairSync('ed25519')
    const manifest = {
      workspace: 'forged',
      project: '/elsewhere',
      engine: 'native',
      exportedAt: AT,
      step: 0,
      base,
      head,
      key: publicKey.export({ format: 'jwk' }).x,
      ledger: this.record([]),
      images: [],
      memory: [],
      pages: [this.object([[0, { type: 'ended', at: AT, base, head: base }], ...events])],
      leftBehind: { closed: [], lost: [], outside: 0 },
      ...more,
    }
    const signed = `pawl export 1\n${JSON.stringify(manifest)}\n`
    const frames = [...this.objects].flatMap(([id, bytes]) => {
      const start = Buffer.alloc(5)
      start.writeUInt32BE(bytes.length, 1)
      return [start, Buffer.from(id, 'base64url'), bytes]
    })
    const top = `${signed}${sign(null, Buffer.from(signed), privateKey).toString('base64url')}\n`
    writeFileSync(
      file,
      Buffer.concat([Buffer.from(top), ...frames, Buffer.from(`${'\nend of the pawl export'.padEnd(36, '.')}\n`)]),
    )
    return file
  }
}
