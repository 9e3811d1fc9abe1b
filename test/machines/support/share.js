// A project on a folder that the guest shares with its host, as under Lima. Edits from outside raise no inotify event.
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { FINGERPRINT } from '../../support/playground.ts'
import { fileTests } from './core.js'
import { withProject } from './project.js'

const mountWith = (cache) => `! mountpoint -q /mnt/share || umount /mnt/share
  mount --mkdir -t 9p -o trans=virtio,version=9p2000.L,msize=131072,${cache} share /mnt/share`
/** Overwrites the start of a file, and leaves its inode, size and mtime as they were. */
const editQuietly = (file) =>
  `touch -r ${file} ../time; printf X | dd of=${file} conv=notrunc status=none; touch -r ../time ${file}`

export function shareTests(machine) {
  const onShare = (name) => ({
    current: withProject(machine, {
      path: `/mnt/share/${name}`,
      prepare: (guest) => guest.asRoot(mountWith('cache=mmap')),
    }),
    outside: (script) =>
      execFileSync('sh', ['-ec', script], { cwd: join(machine.guest.directory, 'share', name), encoding: 'utf8' }),
  })

  describe('shared folder', () => {
    const { current, outside } = onShare('app')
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

  describe('shared folder with a loose cache', () => {
    // Git cannot write its objects through a loose cache here, so the repository is made first.
    const { current, outside } = onShare('cached')

    test('apply is refused, and after its remedy it keeps an edit from outside', async () => {
      const { project } = current
      await project.host('pawl daemon stop')
      await machine.guest.asRoot(mountWith('cache=loose'))
      expect(await project.host(`pawl run -- sh -c 'echo ours >> numbers' 2>&1`)).toContain('will not apply there')
      outside("sed -i '1s/.*/theirs/' numbers")
      const edited = outside('cat numbers')
      const said = await project.host('pawl apply 2>&1 || echo status $?')
      expect(said).toMatch(/\/mnt\/share is a 9p mount with `cache=loose`.*Nothing was changed[\s\S]*status 1\n/)
      expect(outside('cat numbers')).toBe(edited)

      const [, stop, cache] = /run `(.*?)`, unmount it, and mount it with `(.*?)`/.exec(said)
      await project.host(stop)
      await machine.guest.asRoot(mountWith(cache))
      await project.host('pawl apply')
      expect(outside('cat numbers')).toBe(`${edited}ours\n`)
    })
  })
}
