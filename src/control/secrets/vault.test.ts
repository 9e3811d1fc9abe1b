import { mkdtempSync, renameSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { secretsKeyOf } from '../../sources/index.ts'
import { Catalog } from '../../store/index.ts'
import { sqliteSecrets } from '../sqlite/secrets.ts'
import { Vault } from './vault.ts'

async function withSecret() {
  const home = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  const catalog = new Catalog(join(home, 'catalog.db'))
  onTestFinished(() => {
    catalog.close()
    rmSync(home, { recursive: true })
  })
  const rows = sqliteSecrets(catalog)
  const open = (): Vault => new Vault(rows, secretsKeyOf({ home, catalog }, ''))
  await open().set('acme', 'API', 'two\nlines\n', ['API.example.com'])
  return { home, rows, open }
}

test('a value is of no use under another tenant, name or host', async () => {
  const { rows, open } = await withSecret()
  const [vault, row] = [open(), await rows.get('acme', 'API')]
  if (!row) throw new Error('the secret was not stored')
  expect((await vault.get('acme', 'API', { host: 'api.example.com', port: 443 })).value).toBe('two\nlines\n')
  await expect(vault.get('acme', 'API', { host: 'example.com', port: 443 })).rejects.toThrow('is for api.example.com')
  const copies = [
    ['zeta', row],
    ['acme', { ...row, name: 'B' }],
    ['acme', { ...row, hosts: ['example.com'] }],
  ] as const
  for (const [tenant, copy] of copies) {
    await rows.put(tenant, copy, 10)
    await expect(vault.get(tenant, copy.name)).rejects.toThrow('cannot be decrypted')
  }
})

test('a key that has gone is reported and not replaced, and works again when it is back', async () => {
  const { home, open } = await withSecret()
  renameSync(join(home, 'secrets.key'), join(home, 'away'))
  const vault = open()
  await expect(vault.set('acme', 'B', 'value', ['example.com'])).rejects.toThrow('cannot read the key')
  renameSync(join(home, 'away'), join(home, 'secrets.key'))
  expect((await vault.get('acme', 'API')).value).toBe('two\nlines\n')
})
