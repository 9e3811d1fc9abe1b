// Changes outside the project: /var/tmp, and the host's files showing again when a change is taken back.
import { existsSync } from 'node:fs'
import { basename } from 'node:path'
import { describe, expect, test } from 'vitest'
import { ABSENT, DENIED, Playground, REPOSITORY } from '../support/playground.ts'

test.each([[[]], [['--no-project']]])('with %j, /var/tmp is checkpointed, forked and undone as /tmp is', (flags) => {
  const box = new Playground()
  const file = `/var/tmp/${basename(box.root)}`
  expect(box.inside(`echo kept > ${file}; stat -c %a /var/tmp`, ...flags)).toBe('1777\n')
  expect(box.ok('diff', ...flags, '--', file)).toContain('+kept')
  box.ok('gc')
  box.ok('fork', ...flags, 'side')
  expect(box.inside(`cat ${file}`, ...flags)).toBe('kept\n')
  box.ok('undo', ...flags, '1')
  box.refuses(`cat ${file}`, ABSENT, ...flags)
  expect([box.pending(...flags), existsSync(file)]).toEqual([[], false])
  expect(box.inside(`cat ${file}`, ...flags, '-w', 'side')).toBe('kept\n')
  box.ok('rm', ...flags, 'side')
})

const BEFORE =
  'mkdir -p ~/bin/remade ~/bin/gone; for name in edited deleted remade/old gone/old; do echo old > ~/bin/$name; done'
const WORK = `cd ~/bin; mkdir made-dir; echo mine | tee made made-dir/mine > edited; rm -r deleted remade gone
  mkdir remade; echo mine > remade/mine; test ! -e deleted; test ! -e gone`
const LATER = `cd ~/bin; mkdir made-dir; for name in made made-dir/theirs edited deleted remade/theirs gone/theirs; do
  echo host > $name; done`
const LOOK = 'cd ~/bin; grep -r . made made-dir edited deleted remade gone | sort'

describe.each([['discard'], ['undo', '1'], ['restore', '0']])('%s', (...verb) => {
  test.each(['nothing', 'a process that keeps looking'])(
    "shows the host's own files again while %s runs",
    (running) => {
      const box = new Playground(`${REPOSITORY}; ${BEFORE}`)
      box.ok('create', 'job')
      box.inside(WORK, '-w', 'job')
      const looking = 'while :; do for name in made made-dir deleted gone; do test -e ~/bin/$name; done; done'
      if (running !== 'nothing') box.ok('run', '-w', 'job', '-d', 'sh', '-c', looking)
      box.host(LATER)
      box.ok(...verb, '-w', 'job')
      expect(box.inside(LOOK, '-w', 'job')).toBe(box.host(LOOK))
      expect(box.json('ps', '-w', 'job')).toHaveLength(running === 'nothing' ? 0 : 1)
      box.ok('checkpoint', '-w', 'job', 'scanned')
      expect(box.pending('-w', 'job')).toEqual([])

      box.host('echo again >> ~/bin/edited')
      expect(box.inside('cat ~/bin/edited', '-w', 'job')).toBe('host\nagain\n')
    },
  )
})

test("taking back a discard brings the workspace's files back over the host's", () => {
  const box = new Playground().showing('~')
  box.inside('echo mine > ~/made')
  box.host('echo host > ~/made')
  box.ok('discard')
  box.ok('undo')
  expect(box.inside('cat ~/made') + box.host('cat ~/made')).toBe('mine\nhost\n')
})

test('an edit inside a directory that the workspace made and applied is undone to the applied file', () => {
  const box = new Playground().showing('~')
  box.ok('run', '-d', 'sleep', '600')
  box.inside('mkdir ~/notes; echo first > ~/notes/a')
  box.ok('apply', `${box.home}/notes`)
  box.inside('echo second > ~/notes/a')
  box.ok('undo')
  expect([box.inside('cat ~/notes/a'), box.pending()]).toEqual(['first\n', []])
})

test('what a rule closes in an uncovered directory stays closed', () => {
  const box = new Playground().showing('~')
  box.inside('mkdir ~/.config; echo mine > ~/.config/mine')
  box.host('mkdir -p ~/.config/gcloud; echo secret > ~/.config/gcloud/key; echo host > ~/.config/theirs')
  box.ok('discard')
  expect([box.inside('cat ~/.config/theirs'), box.pending()]).toEqual(['host\n', []])
  box.refuses('cat ~/.config/gcloud/key', DENIED)
})
