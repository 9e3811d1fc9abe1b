import { expect, test } from 'vitest'
import { canonicalHost, classOf, decideHost } from './hosts.ts'
import { parsePolicy } from './policy.ts'

test.each([
  ['loopback', '127.0.0.1 127.200.1.1 0.0.0.0 ::1 :: ::ffff:127.0.0.1 0:0:0:0:0:ffff:7f00:1'],
  ['link-local', '169.254.0.9 fe80::1 ::ffff:169.254.0.9 64:ff9b::a9fe:9'],
  [
    'private',
    '10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 224.0.0.1 255.255.255.255 fd00::1 ::ffff:10.0.0.1 ::10.0.0.1',
  ],
  ['public', '203.0.113.7 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:203.0.113.7'],
])('%s addresses', (name, addresses) => {
  for (const address of addresses.split(' ')) expect(classOf(address), address).toBe(name)
})

test('a host has one spelling', () => {
  const spellings = ['Example.COM.', '[::1]', '127.9.9.9', '::ffff:a00:1', '2001:0db8:0000:0000:0000:0000:0000:0001']
  expect(spellings.map(canonicalHost)).toEqual(['example.com', 'localhost', 'localhost', '10.0.0.1', '2001:db8::1'])
})

test.each([
  ['{}', 'a.example:443', '203.0.113.7', 'allow'],
  ['{}', 'a.example:22', '203.0.113.7', 'ask'],
  ['{}', 'a.example:443', '169.254.0.9', 'ask'],
  ['{}', 'mirror.example:443', '10.0.0.1', 'allow'],
  ['{ default: deny }', 'mirror.example:443', '10.0.0.1', 'deny'],
  ['{ default: allow }', 'a.example:22', '10.0.0.1', 'allow'],
  ['{ default: allow }', 'a.example:22', '127.0.0.1', 'ask'],
  ['{ allow: [a.example, "*"] }', 'a.example:443', '127.0.0.1', 'ask'],
  ['{ allow: ["localhost:443"] }', 'a.example:443', '::1', 'allow'],
  ['{ allow: [10.0.0.1], deny: [a.example] }', 'a.example:443', '10.0.0.1', 'deny'],
  ['{ allow: [a.example], deny: [203.0.113.7] }', 'a.example:443', '203.0.113.7', 'deny'],
  ['{ allow: [a.example], deny: ["*"] }', 'a.example:443', '203.0.113.7', 'allow'],
  ['{ allow: ["a.example:22"], deny: [a.example] }', 'a.example:22', '203.0.113.7', 'allow'],
  ['{ default: deny, allow: ["*.a.example"] }', 'nota.example:443', '203.0.113.7', 'deny'],
])('with %s, %s at %s is %s', (network, endpoint, address, verdict) => {
  const [host, port] = endpoint.split(':')
  const own = [{ host: 'mirror.example', port: 443 }]
  expect(decideHost(parsePolicy(`network: ${network}`), { host, port: Number(port) }, address, own).verdict).toBe(
    verdict,
  )
})
