import { expect, test } from 'vitest'
import { grantsFor, parseMapping, personIn } from './mapping.ts'

test.each([
  ['groups=staff:acme:reviewer', { groups: ['other', 'staff'] }, 'acme reviewer'],
  ['groups=staff:acme:reviewer', { groups: 'staffer' }, undefined],
  ['https://x.example/g=urn:a=b:acme:viewer', { 'https://x.example/g': 'urn:a=b' }, 'acme viewer'],
  ['{org}:{access.roles}', { org: 'acme', access: { roles: ['admin', 'viewer', 'x'] } }, 'acme admin'],
  ['{org}:{role}', { org: 'acme', role: 'owner' }, undefined],
  ['{org}:{role}', { org: ['acme', 'zeta'], role: 'admin' }, undefined],
  ['{org}:{role}', { org: 'local', role: 'admin' }, undefined],
  ['{org}:viewer', { org: 'local' }, undefined],
  ['sub=7:local:admin', { sub: '7' }, 'local admin'],
  ['email=a@b.example:acme:agent', { email: 'a@b.example' }, undefined],
  ['email=a@b.example:acme:agent', { email: 'a@b.example', email_verified: true }, 'acme agent'],
])('%s maps %j to %s', (text, claims, expected) => {
  const [grant] = grantsFor([parseMapping(text)], claims)
  expect(grant && `${grant.tenant} ${grant.role}`).toBe(expected)
})

test.each([
  ['acme:viewer', 'everybody'],
  ['groups=staff:local:{role}', "operator's own tenant"],
  ['groups=staff:acme:boss', 'the roles are'],
  ['groups=staff:viewer', 'does not end in a tenant and a role'],
])('%s is refused', (text, why) => expect(() => parseMapping(text)).toThrow(why))

test('a person is named by a verified address, or else by their subject, on one line', () => {
  expect(personIn({ sub: '7', email: 'a@b.example', email_verified: true })).toBe('a@b.example')
  expect(personIn({ sub: 'x#1\ny', email: 'a@b.example' })).toBe('oidc:x?1?y')
})
