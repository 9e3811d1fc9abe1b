// A project on a folder that the guest shares with its host, as under Lima. Edits from outside raise no inotify event.
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { FINGERPRINT } from '../../support/playground.ts'
import { fileTests } from './core.js'
import { withProject } from './project.js'

const MOUNT = 'mount --mkdir -t 9p -o trans=virtio,version=9p2000.L,msize=131072,cache=mmap share /mnt/share'
/** Overwrites the start of a file, and leaves its inode, size and mtime as they were. */
const editQuietly = (file) =>
  `touch -r ${file} ../time; printf X | dd of=${file} conv=notrunc status=none; touch -r ../time ${file}`

export function shareTests(machine) {
  describe('shared folder', () => {
    const current = withProject(machine, { path: '/mnt/share/app', prepare: (guest) => guest.asRoot(MOUNT) })
    const outside = (script) =>
      execFileSync('sh', ['-ec', script], { cwd: join(machine.guest.directory, 'share/app'), encoding: 'utf8' })
    fileTests(current)

    test('the next command sees every kind of edit from outside', async () => {
      const { project } = current
      await project.inside('cat numbers library/*')
      outside(`${editQuietly('numbers')}; sed -i s/a/A/ library/alpha; rm library/beta; mv cache moved
        mkdir new; echo new > new/file; chmod +x .gitignore; ln -s numbers link`)
      expect(await project.inside(FINGERPRINT)).toBe(outside(FINGERPRINT))
      expect(await project.pending()).toEqual([])
    })

    test('saves from outside reach a command that is running', async () => {
      const { project } = current
      const script = 'for word in one two; do echo waiting; until grep -q $word new/file; do sleep 1; done; done'
      const saves = ['echo one > new/file', 'echo two > new/draft; mv new/draft new/file']
      const step = await project.attempt(script, { onStdout: () => outside(saves.shift()) })
      expect([step.exitCode, saves]).toEqual([0, []])
    })

    test('apply refuses to overwrite an edit from outside that kept the size and the time', async () => {
      const { project } = current
      await project.inside('echo ours > new/file')
      await project.workspace.apply({ dryRun: true })
      outside(editQuietly('new/file'))
      await expect(project.workspace.apply()).rejects.toMatchObject({ code: 'conflict', paths: ['new/file'] })
      expect(outside('cat new/file')).toBe('Xwo\n')
      await project.workspace.apply({ force: true })
      expect(outside('cat new/file; ls -A new')).toBe('ours\nfile\n')
    })
  })
}
