import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { expect, onTestFinished, test } from 'vitest'
import { ProcessTable } from './process-table.ts'

test("a socket counts as a command's port only once the supervisor has no copy of it", async () => {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  const { pid } = spawn('cat', { stdio: ['pipe', 'ignore', 'ignore', server._handle.fd] })
  const root = mkdtempSync(`${tmpdir()}/pawl-ports-`)
  onTestFinished(() => {
    process.kill(pid)
    rmSync(root, { recursive: true })
  })
  mkdirSync(`${root}/proc`)
  symlinkSync(`/proc/${pid}`, `${root}/proc/${pid}`)
  const table = new ProcessTable(root)
  expect(table.ports()).toEqual([])
  await once(server.close(), 'close')
  expect(table.ports()).toEqual([{ port, pid }])
})
