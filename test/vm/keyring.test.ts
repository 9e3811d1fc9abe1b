import { readdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { debianArchive } from '../../src/engines/vm/images/debian-archive.ts'
import { Playground } from '../support/playground.ts'

test("Debian's archive is verified with pawl's keys, on a host that has none for it", () => {
  const box = new Playground(':')
  const { args, remove } = debianArchive(process.env.PAWL_DEBIAN_MIRROR)
  onTestFinished(remove)
  const script = `for keys in /etc/apt/trusted.gpg.d /usr/share/keyrings; do mount -t tmpfs none $keys; done
    exec mmdebstrap --dry-run --mode=root --variant=extract --include=base-files --aptopt='APT::Sandbox::User "root"' "$@" > /dev/null`
  const env = { ...box.env, http_proxy: process.env.http_proxy }
  const tryBuild = () => box.exec('unshare', ['-Urm', 'sh', '-ec', script, 'sh', ...args], { env })
  const verified = tryBuild()
  expect(verified.status, verified.stderr).toBe(0)

  const keys = args[0].replace('--keyring=', '')
  for (const name of readdirSync(keys)) rmSync(join(keys, name))
  const unverified = tryBuild()
  expect(unverified.status).not.toBe(0)
  expect(unverified.stderr).toContain('is not signed')
})
