import { expect, test } from 'vitest'
import { findTokens, withoutTokens } from './tokens.ts'

const BODY = 'dummy0123456789DUMMYabcdefghijklmnopqrst'
const secretsIn = (text) => [...new Set(findTokens(text).map(({ secret }) => text.slice(...secret)))]
const KEY = (kind) => `-----BEGIN ${kind}PRIVATE KEY-----`

test.each([
  ...['ghp_', 'github_pat_', 'glpat-', 'xoxb-', 'sk_live_', 'AIza', 'ya29.', 'sk-ant-api03-', 'sk-proj-', 'sk-'],
  ...['npm_', 'pypi-Ag', 'hf_', 'hvs.', `eyJ${BODY}.eyJ${BODY}.`],
])('a token that starts with %s is found wherever a word starts', (prefix) => {
  for (const before of ['', 'x=', '"', '\x1b[1;32m', 'line\\n', 'next%3D'])
    expect(secretsIn(`${before}${prefix}${BODY} and more`)).toEqual([prefix + BODY])
})

test.each([
  ['id AKIADUMMY0123456789A.', 'AKIADUMMY0123456789A'],
  ['postgres://app:p@ss@db/x', 'p@ss'],
  ['redis://:a/b+c@db:6379', 'a/b+c'],
  ['https://me:pw@registry.example/@scope/name', 'pw'],
  [`https://${BODY}@git.example/a.git`, BODY],
  [`https://api.example/v1?a=1&access_token=${BODY}&b=2`, BODY],
  ["curl -H 'Authorization: Basic dTpwdw==' https://a.example", 'dTpwdw=='],
  [`{"x-api-key": "${BODY}"}`, BODY],
  ['curl -s -u me:hunter2 https://a.example', 'hunter2'],
  [`deploy --api-key ${BODY} --now`, BODY],
  [`DEPLOY_TOKEN=${BODY} make`, BODY],
  ['Server=db;Password=hunter2;Port=1', 'hunter2'],
  [`${KEY('RSA ')}\n${BODY}\nab==\n-----END RSA PRIVATE KEY-----`, `${BODY}\nab==`],
  [`"${KEY('')}\\n${BODY}\\n-----END PRIVATE KEY-----\\n"`, BODY],
  [`${KEY('OPENSSH ')}\n${BODY}\n${BODY}`, `${BODY}\n${BODY}`],
])('of `%s`, only the secret goes', (text, secret) => {
  expect(secretsIn(text)[0]).toBe(secret)
  expect(withoutTokens(text)).toHaveLength(text.length)
  expect(withoutTokens(text)).not.toContain(secret)
  expect(findTokens(withoutTokens(text))).toEqual([])
})

test.each([
  `task-${BODY} disk-usage-of-the-whole-project npm_config_registry hf_hub_download`,
  'http://localhost:5173/@vite/client ssh://git@h.example/a http://[::1]:80/@x docker://node:alpine@sha256:0a1b',
  'curl -H "Authorization: Bearer $TOKEN" https://me:$PASSWORD@h.example --token-file token.txt',
  'API_TOKEN=process.env.API_TOKEN; authorization: headers.authorization; --password required',
  `if (text.startsWith('${KEY('')}') && text.endsWith('-----END PRIVATE KEY-----'))`,
  'commit 9ac67d3f47c03a7b3273eea6b3ffaeea2779ac67',
])('`%s` holds none', (text) => {
  expect(secretsIn(text)).toEqual([])
})

// These inputs are so large that a search in quadratic time would never finish.
test.each(['eyJ-', 'eyJa', '://a:', 'sk-a', KEY(''), 'curl ', 'TOKEN=', 'Bearer ', '?a_', 'authorization:'])(
  'a token is found after megabytes of `%s`',
  (piece) => {
    expect(secretsIn(`${piece.repeat(2 ** 21 / piece.length)}\n ghp_${BODY}`)).toContain(`ghp_${BODY}`)
  },
)
