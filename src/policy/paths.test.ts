import { expect, test } from 'vitest'
import { withRule } from './editing.ts'
import { loosenings, tightened } from './loosening.ts'
import { placeRules, ruleAt, ruleFinder } from './paths.ts'
import { parsePolicy } from './policy.ts'

const places = { home: '/h', project: '/h/p' }

test.each([
  ['{}', '/h/p/.env.production', 'ask'],
  ['{}', '/h/p/.env.example', 'allow'],
  ['{}', '/h/p/.envrc', 'allow'],
  ['{}', '/h/p/lib/.env', 'allow'],
  ['{ "~": allow }', '/h/.ssh/id_rsa', 'ask'],
  ['{ ~: deny }', '/h/.ssh/id_rsa', 'deny'],
  ['{ "~": deny }', '/h/p/file', 'allow'],
  ['{ ~/.ssh: deny }', '/h/.ssh/config', 'deny'],
  ['{ .: read-only }', '/h/p/.env', 'ask'],
  ['{ .: read-only }', '/h/p/.env.example', 'read-only'],
  ['{ "**/*.local": read-only }', '/h/p/.env.local', 'ask'],
  ['{ ".env*": allow }', '/h/p/.env.local', 'allow'],
  ['{ "**/*.pem": deny, certs: allow }', '/h/p/certs/a.pem', 'deny'],
  ['{ certs/a.pem: allow, "**/*.pem": deny }', '/h/p/certs/a.pem', 'allow'],
  ['{ "*.pem": deny }', '/h/p/certs/a.pem', 'allow'],
  ['{ "*.pem": deny }', '/h/p/.line\nend.pem', 'deny'],
  ['{ "data/**": hide, "data/{a,b} (1)": ask }', '/h/p/data/b (1)/c', 'ask'],
  ["{ 'app/\\[id\\]': deny }", '/h/p/app/[id]/page', 'deny'],
])('with %s, %s is %s', (files, path, rule) => {
  const rules = placeRules(parsePolicy(`files: ${files}`).files, places, [places.project])
  expect(ruleAt(rules, path)?.rule ?? 'allow').toBe(rule)
  expect(ruleFinder(rules, '/h')(path) ?? 'allow').toBe(rule)
})

test.each([
  [
    '',
    'files: { lib: read-only, "**/*.pem": deny, ~/papers: ask }\nnetwork: { default: ask, deny: [a.example] }\nsshAgent: deny',
    false,
  ],
  ['files: { .env: allow }\nenv: { pass: [A] }', '', false],
  ['files: { a: deny }', 'files: { ./a/: hide }', false],
  ['', 'files: { .env: read-only }', true],
  ['', 'files: { ~/.ssh/id_rsa: ask-write }', true],
  ['', 'files: { out: share }', true],
  ['', 'files: { ~/papers: read-only }', true],
  ['', 'files: { /h*/.tool: ask-write }', true],
  ['files: { ~: allow }', 'files: { ~: allow, ~/papers: read-only }', false],
  ['files: { a: deny }', '', true],
  ['files: { a: deny }', 'files: { a: deny, a/b: ask }', true],
  ['files: { a: deny }', 'files: { a: deny, "**/b": read-only }', true],
  ['files: { a: read-only }', 'files: { a: ask }', true],
  ['', 'network: { allow: [a.example] }', true],
  ['network: { default: deny }', '', true],
  ['network: { deny: [a.example] }', 'network: { ask: [a.example] }', true],
  ['', 'sshAgent: allow', true],
  ['', 'questions: { notify: x }', true],
  ['secrets: { A: { env: A, hosts: [a] } }', 'secrets: { A: { env: A, hosts: [a, b] } }', true],
  ['secrets: { A: { command: a, hosts: [a] } }', 'secrets: { A: { command: a, revoke: b, hosts: [a] } }', true],
])('from `%s` to `%s` loosens: %s', (trusted, next, loosens) => {
  expect(loosenings(parsePolicy(trusted), parsePolicy(next), places).length > 0).toBe(loosens)
})

test.each([
  ['', 'version: 1\nfiles:\n  "**/*.pem": deny\n'],
  ['# Only a comment.\n', '# Only a comment.\n\nversion: 1\nfiles:\n  "**/*.pem": deny\n'],
  ["files:\n  './**/*.pem': ask # keys\n", "files:\n  './**/*.pem': deny # keys\n"],
])('a rule is saved into `%s`', (text, saved) => {
  expect(withRule(text, { kind: 'path', subject: '**/*.pem', rule: 'deny' }, places)).toBe(saved)
})

test('the stricter defaults of a policy hold before it is trusted, and the looser ones do not', () => {
  const [loose, strict] = ['push: allow', 'push: deny\nnetwork: { default: deny }'].map((text) => parsePolicy(text))
  for (const policy of [tightened(loose, strict, places), tightened(strict, loose, places)])
    expect([policy.push.rule, policy.networkDefault?.rule]).toEqual(['deny', 'deny'])
})
