import { expect, test } from 'vitest'
import { loginsIn, withPlaceholders } from './logins.ts'

const listed = (text, kind) =>
  loginsIn(text, kind).map(({ setting, server, secret }) =>
    [setting, server && `${server.host}:${server.port}${server.path}`, secret].join(' '),
  )

test("an .npmrc's logins are listed with their registries, and placeholders are encoded as npm expects", () => {
  const npmrc = (a, b, c, d) => `registry=http://r.example:4873/\n_auth="${btoa(`me:${a}`)}"
//s.example/npm/:_authToken=${b}\n//r.example:4873/:_password=${btoa(c)}\n@a:registry=https://me:${d}@t.example/
//u.example/:_authToken=\${TOKEN}\n`
  const text = npmrc('one', 'two', 'three', 'fo%2Fur')
  expect(listed(text, 'npmrc')).toEqual([
    '_auth r.example:4873/ one',
    '_authtoken s.example:443/npm/ two',
    '_password r.example:4873/ three',
    'registry t.example:443/ fo/ur',
  ])
  expect(withPlaceholders(text, 'npmrc', () => 'P')).toBe(npmrc('P', 'P', 'P', 'P'))
})

test("a Git config's logins are listed with their servers", () => {
  const config = (a, b, c, d, e) => `[remote "a"]\n\turl = https://me:${a}@a.example/a.git
\tpushurl = https://${b}:x-oauth-basic@b.example/b.git\n[remote "b"]\n\turl = ssh://git@c.example/c
[url "https://me:${c}@c.example/"]\n\tinsteadOf = c:\n[http "https://d.example/team"]
\textraheader = AUTHORIZATION: basic ${btoa(`x-access-token:${d}`)}\n[http]\n\textraHeader = "Authorization: Bearer ${e}"
\textraHeader = X-Team: blue\n`
  const text = config('one', 'dummy0123456789canary', 'three', 'four', 'five')
  expect(listed(text, 'git')).toEqual([
    'url a.example:443/a.git one',
    'pushurl b.example:443/b.git dummy0123456789canary',
    'insteadof c.example:443/ three',
    'extraheader d.example:443/team four',
    'extraheader  five',
  ])
  expect(withPlaceholders(text, 'git', () => 'P')).toBe(config('P', 'P', 'P', 'P', 'P'))
})
