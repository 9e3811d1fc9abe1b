import { appendFileSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { Playground } from './support/playground.ts'
import { connected } from './support/sdk.ts'

test('a failure is one line of JSON in a bounded log, and a step that succeeds writes nothing', async () => {
  const box = new Playground()
  const log = join(box.env.PAWL_HOME, 'run/daemon.log')
  const workspace = await (await connected(box)).workspaces.create({ project: box.project, name: 'fix' })
  box.inside('echo more >> lib/alpha', '-w', 'fix')
  box.host('yes | pawl run -w fix -- cat | head -1')
  expect(readFileSync(log, 'utf8')).toBe('')

  // An upload is spooled to this directory, so it fails while a file is in the directory's place.
  const scratch = join(box.env.PAWL_HOME, 'tmp')
  rmSync(scratch, { recursive: true })
  writeFileSync(scratch, '')
  const upload = () => expect(workspace.files.write('canary', 'canary')).rejects.toMatchObject({ code: 'io' })
  await upload()
  const text = readFileSync(log, 'utf8')
  expect(text).toMatch(/^.+\n$/)
  expect(text).not.toContain('canary')
  expect(JSON.parse(text)).toMatchObject({
    time: expect.stringMatching(/^\d{4}-.*Z$/),
    workspace: { name: 'fix' },
    request: { id: expect.any(Number), method: 'PUT', route: expect.stringContaining('/:workspace/') },
    error: { code: 'ENOTDIR' },
  })

  appendFileSync(log, '\n'.repeat(4 << 20))
  await upload()
  expect(readFileSync(log, 'utf8')).toMatch(/^.+\n$/)
  expect(statSync(`${log}.1`).size).toBeGreaterThan(4 << 20)
  rmSync(scratch)
})
