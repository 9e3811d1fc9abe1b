import { expect, test } from 'vitest'
import { secretsAmong, secretsInFile } from '../policy/environment.ts'
import { toAsciicast } from './asciicast.ts'
import { Redactor } from './redactor.ts'

const SECRET = 'tok/3n+"välue"-123'

function knowing(...values) {
  const redactor = new Redactor()
  redactor.learn(values)
  return redactor
}

test('a value goes as it is, in a URL, in JSON and at every place in base64, and the length stays', () => {
  const redactor = knowing(SECRET)
  const encoded = ['', 'a', 'user:'].map((before) => Buffer.from(`${before}${SECRET}\n`).toString('base64'))
  for (const form of [SECRET, encodeURIComponent(SECRET), JSON.stringify(SECRET), ...encoded]) {
    const clean = redactor.bytes(Buffer.from(`<${form}>`))
    expect(clean.toString()).toMatch(/^<.{0,7}\[redacted\]\*+.{0,5}>$/)
    expect(clean).toHaveLength(Buffer.byteLength(form) + 2)
  }
})

test('commonplace values stay', () => {
  expect(knowing('true', 'postgres', 'enabled', '5432', 'hunter2').text('true postgres enabled 5432 hunter2')).toBe(
    'true postgres enabled 5432 *******',
  )
})

test('a cut hides the same whether or not a guess at the start of a value is right', () => {
  const cut = (text) => knowing('abcdef123456').bytes(Buffer.from(text), [8]).toString()
  expect([cut('x abcdef56 y'), cut('x zzzzzzzz y')]).toEqual(['x ******** y', 'x ******** y'])
})

test('a recording loses a value that was typed a letter at a time, and keeps characters whole', () => {
  const text = Buffer.from('é abcdef123456').toString('latin1')
  const marks = [...text].flatMap((_, at) => [100 * at, 1, 24, at < 5 ? 80 : 90])
  const { cast } = toAsciicast(
    { text, marks },
    { at: '2026-01-01T00:00:00Z', title: '', redactor: knowing('abcdef123456') },
  )
  const [header, ...events] = cast.trim().split('\n').map(JSON.parse)
  expect(header).toMatchObject({ version: 2, width: 80, height: 24 })
  expect(events.flatMap(([, code, data]) => (code === 'o' ? data : [])).join('')).toBe('é [redacted]**')
  expect(events.filter(([, code]) => code === 'r')).toEqual([[0.5, 'r', '90x24']])
})

test('secrets are found in variables and in files of settings', () => {
  const env = { PATH: '/bin', API_KEY: 'k3y-k3y-1', DB: 'postgres://app:s3cr3t-pw@db/x', KEY_FILE: '/a/b' }
  expect(secretsAmong(Object.entries(env))).toEqual(['k3y-k3y-1', 's3cr3t-pw'])
  const file = `PORT=3000\r\nexport APP_SECRET="with spaces 1"\r\nTOKEN=plain-123 # note
    {"oauth":{"accessToken":"in-json-1","scope":"user"}}\nmachine h login me password in-netrc-1
    -----BEGIN PRIVATE KEY-----\nMIIBVgIBADAN\n-----END PRIVATE KEY-----`
  expect(
    secretsInFile(file)
      .map((each) => each.trim())
      .sort(),
  ).toEqual(['MIIBVgIBADAN', 'in-json-1', 'in-netrc-1', 'plain-123', 'with spaces 1'])
})

test('a token goes though it was never learned: whole, after its option, and where a cut has split it', () => {
  const [redactor, body] = [new Redactor(), 'dummy0123456789canary']
  expect(redactor.words(['é', `ghp_${body}`, '--token', body, ''])).toEqual([
    'é',
    '[redacted]'.padEnd(25, '*'),
    '--token',
    '[redacted]'.padEnd(21, '*'),
    '',
  ])
  expect(redactor.bytes(Buffer.from(`a ${body} b`), [2]).toString()).toBe(`a ${'*'.repeat(21)} b`)
})
