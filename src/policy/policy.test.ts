import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import schema from '../../schema/pawl.schema.json' with { type: 'json' }
import { DEFAULT_POLICY, parsePolicy } from './policy.ts'

test('a BOM, CRLF, ./dir/ and capitals are accepted', () => {
  expect(
    parsePolicy('\ufeffRecord: Writes\r\nskip:\r\n  - ./sets/\r\n  - 007\r\nkeep: { Days: 2, size: 1.5 GiB }\r\n'),
  ).toEqual({
    ...DEFAULT_POLICY,
    record: 'writes',
    skip: ['sets', '007'],
    keep: { days: 2, size: 1.5 * 2 ** 30 },
  })
})

test.each([
  'skpi: [a]',
  'skip: [../a]',
  'skip: [.git]',
  'skip: ["*.bin"]',
  'keep: { days: -1 }',
  'keep: 3',
  'version: 2',
  'record: all',
  'files: { a: dney }',
  'files: { a: }',
  'files: [a]',
  'files: { a: deny, ./a/: allow }',
  'files: { $HOME/x: deny }',
  'network: { allow: [*.example.com] }',
  'network: { allow: ["https://example.com/"] }',
  'network: { allow: [a.example], deny: [A.example] }',
  'network: { allow: ["localhost:70000"] }',
  'secrets: { A: { env: A } }',
  'secrets: { A: { env: A, command: b, hosts: [c] } }',
  'questions: { timeoutSeconds: soon }',
  'setup: [{ echo a: b }]',
  'services: { web: { port: 80 } }',
  'services: { a: { run: a, port: 80 }, b: { run: b, port: 80 } }',
  'idleTimeoutSeconds: 0',
  'checks: { test: }',
  'agents: { a: { rnu: a } }',
  'agents: { a: { run: [] } }',
  'agents: { a: { mcp: { docs: { command: a } } } }',
  'resources: { memory: 2 }',
  `skip: ${'['.repeat(30)}${']'.repeat(30)}`,
  `skip: ${'['.repeat(50_000)}`,
])('the line of `%s` is named', (line) => expect(() => parsePolicy(`record: all\n${line}\n`)).toThrow(/^pawl.yaml:2: /))

test('a mistake comes with a suggestion, and a huge file is refused', () => {
  expect(() => parsePolicy('files:\n  data: dney\n')).toThrow('pawl.yaml:2: unknown value `dney`; did you mean `deny`?')
  expect(() => parsePolicy('netwrok: {}')).toThrow('did you mean `network`?')
  expect(() => parsePolicy('files:\n  *.pem: deny\n')).toThrow('put quotes around')
  expect(() => parsePolicy('#'.repeat(300_000))).toThrow('larger than 256 KiB')
})

test('the schema for editors names the settings that are read', () => {
  const known = (text) => {
    try {
      return parsePolicy(text)
    } catch (error) {
      return error.message.split('use one of ')[1].split(', ').sort()
    }
  }
  const named = (node) => Object.keys(node.properties).sort()
  const { keep, network, questions, env, secrets, files, resources } = schema.properties
  expect(named(schema)).toEqual(known('zzzzzzzz: 1'))
  for (const [name, node] of Object.entries({ keep, network, questions, env, resources }))
    expect(named(node)).toEqual(known(`${name}: { zzzzzzzz: 1 }`))
  expect(named(secrets.additionalProperties)).toEqual(known('secrets: { A: { zzzzzzzz: 1 } }'))
  expect(named(schema.properties.agents.additionalProperties)).toEqual(known('agents: { a: { zzzzzzzz: 1 } }'))
  expect(files.additionalProperties.enum.toSorted()).toEqual(known('files: { a: zzzzzzzz }'))
})

test("the SDK's type for `policy` is what scripts/policy-type.js makes of the schema", () => {
  const made = execFileSync(process.execPath, ['scripts/policy-type.js'], { encoding: 'utf8' })
  expect(readFileSync('src/model/policy/settings.ts', 'utf8')).toBe(made)
})
