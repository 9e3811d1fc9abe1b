import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { ProviderLogins } from './provider-logins.ts'

test('only a login that appears or changes while a workspace can write the file is unconfirmed', () => {
  const home = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  onTestFinished(() => rmSync(home, { recursive: true }))
  const path = join(home, 'auth.json')
  const logins = new ProviderLogins({ store: { home }, has: () => true })
  const file = { openai: { type: 'oauth', access: 'a' }, azure: { key: 'k', metadata: { resourceName: 'own' } } }
  const confirmedAfter = (changes) => {
    writeFileSync(path, JSON.stringify(Object.assign(file, changes)))
    return Object.keys(logins.read(path).confirmed)
  }
  expect(confirmedAfter({})).toEqual(['openai', 'azure'])

  for (const id of [1, 2]) logins.addWriter(path, { id })
  logins.removeWriter({ id: 1 })
  const azure = { key: 'k', metadata: { resourceName: 'other' } }
  const written = { openai: { type: 'oauth', access: 'renewed' }, azure, xai: { type: 'oauth', extra: 1 } }
  expect(confirmedAfter(written)).toEqual(['openai'])
  expect(confirmedAfter({ azure: { ...azure, key: 'second' } })).toEqual(['openai'])

  logins.removeWriter({ id: 2 })
  expect(confirmedAfter({ xai: { type: 'oauth', access: 'renewed on the host' } })).toEqual(['openai'])
  expect(confirmedAfter({ azure: { ...azure, key: 'third' }, groq: { key: 'k' } })).toEqual(['openai', 'azure', 'groq'])
})
