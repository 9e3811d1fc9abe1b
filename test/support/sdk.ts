// The SDK and `pawl serve`, in a playground.
import { expect, onTestFinished, vi } from 'vitest'
import { connect } from '../../dist/index.js'

/** Commands get this process's environment, so it becomes the playground's. */
export async function connected(box) {
  box.ok('daemon', 'start')
  for (const [name, value] of Object.entries(box.env)) vi.stubEnv(name, value)
  const pawl = await connect()
  onTestFinished(() => {
    vi.unstubAllEnvs()
    return pawl.close()
  })
  return pawl
}

export async function served(box, ...flags) {
  const server = box.start(box.bin, ['serve', '--listen', '127.0.0.1:0', ...flags])
  let printed = ''
  server.child.stdout.on('data', (data) => {
    printed += data
  })
  await server.until('\n')
  const url = printed.trim()
  const token = (...options) => box.ok('token', 'create', ...options).trim()
  const as = async (...options) => {
    const pawl = await connect({ url, token: token(...options) })
    onTestFinished(() => pawl.close())
    return pawl
  }
  return { ...server, url, token, as }
}

/** What a script prints in a workspace. It must succeed. */
export async function sh(workspace, script, options = {}) {
  const step = await workspace.exec(['sh', '-ec', script], options)
  expect(step.exitCode, `${script}\n${step.stderr}`).toBe(0)
  return step.stdout
}

export function shows(terminal, pattern) {
  return expect.poll(async () => (await terminal.screen()).text).toMatch(pattern)
}

/** Gathers what an iterable gives, in the background. */
export function gather(iterable) {
  const seen = []
  const ended = (async () => {
    for await (const item of iterable) seen.push(item)
  })().catch((error) => error)
  const text = () => seen.map((event) => (event.bytes ? Buffer.from(event.bytes).toString() : '')).join('')
  return { seen, ended, text }
}

/** Answers with how many requests it has had. */
export const COUNTER =
  "let n = 0; require('http').createServer((_, r) => r.end('hit ' + ++n)).listen(3000, () => console.log('up'))"
