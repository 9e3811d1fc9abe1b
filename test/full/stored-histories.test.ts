// Goes on with the histories that scripts/fixtures/histories.sh stored. Each result is the one that Git gives for the same commits.
import { describe, expect, test } from 'vitest'
import { HISTORIES, storedHistory } from '../support/fixtures.ts'

describe.for(HISTORIES)('%s', (fixture) => {
  const history = (project) => storedHistory(fixture, project)

  test('a line that the source changed again after a merge is merged without a conflict', () => {
    const { box, pawl, edits } = history('edited-again')
    box.ok('gc')
    pawl('merge', 'main', 'side')
    expect(edits('main')).toBe('5:second 15:main')
  })

  test('a stored merge can be undone, and then takes nothing from its source', () => {
    const { pawl, edits } = history('edited-again')
    pawl('undo', 'main')
    expect(edits('main')).toBe('15:main')
    pawl('merge', 'side', 'main')
    expect(edits('side')).toBe('5:second 15:main')
    pawl('merge', 'main', 'side')
    expect(edits('main')).toBe('5:second 15:main')
  })

  test('after a restore to before a stored merge, the same work can be merged again', () => {
    const { pawl, edits } = history('edited-again')
    pawl('restore', 'main', '1')
    expect(edits('main')).toBe('15:main')
    pawl('merge', 'main', 'side')
    expect(edits('main')).toBe('5:second 15:main')
  })

  test('crossed merges leave two merge bases, and both count', () => {
    const { box, pawl, edits } = history('crossed')
    box.ok('rm', 'earlier', '--force')
    box.ok('gc')
    pawl('merge', 'main', 'side')
    pawl('merge', 'side', 'main')
    expect([edits('main'), edits('side')]).toEqual(Array(2).fill('5:side-again 15:main-again'))
  })

  test.for(['main', 'child'])('a merge that was undone in the past of %s takes nothing from its source', (name) => {
    const { box, pawl, edits } = history('undone-merge')
    pawl('merge', 'side', name)
    expect(edits('side')).toBe('5:side 15:main 25:later')
    pawl('merge', name, 'side')
    pawl('merge', 'side', name)
    for (const each of [name, 'side']) {
      expect(edits(each)).toBe('5:side 15:main 25:later')
      expect(box.pending('-w', each)).toEqual(['added added', 'modified f'])
    }
  })

  test('undoing the stored undo of a merge brings the merge back, as a merge', () => {
    const { pawl, edit, edits } = history('undone-merge')
    pawl('undo', 'main', '3')
    edit('side', 5, 'side-again')
    pawl('merge', 'main', 'side')
    expect(edits('main')).toBe('5:side-again 15:main 25:later')
  })

  test('a sync that was undone reverts nothing on the host, and can be done again', () => {
    const { pawl, edits, hostEdits } = history('undone-sync')
    expect(edits('main')).toBe('15:main 25:later')
    pawl('fork', 'main', 'again')
    pawl('sync', 'again')
    expect(edits('again')).toBe('1:host 15:main 25:later')
    pawl('apply', 'main')
    expect(hostEdits()).toBe('1:host 15:main 25:later')
  })

  test('restoring a named checkpoint from before an apply takes back only the later work', () => {
    const { pawl, edits, hostEdits } = history('applied')
    pawl('sync', 'main')
    pawl('restore', 'main', 'early')
    expect(edits('main')).toBe('5:host')
    pawl('apply', 'main')
    expect(hostEdits()).toBe('5:host')
  })

  test('a stored apply can be undone, and its work applied again', () => {
    const { box, pawl, hostEdits } = history('applied')
    box.host('sed -i 5s/host/first/ f')
    pawl('undo', 'main')
    expect(hostEdits()).toBe('')
    pawl('apply', 'side')
    expect(hostEdits()).toBe('5:first 25:side')
    pawl('apply', 'main')
    expect(hostEdits()).toBe('5:first 15:second 25:side')
  })

  test('forks of a removed fork remember it, with each other and with the workspace that merged it', () => {
    const { box, pawl, edits } = history('orphans')
    box.ok('gc')
    pawl('merge', 'main', 'one')
    expect(edits('main')).toBe('5:one 15:parent')
    pawl('merge', 'two', 'one')
    pawl('merge', 'main', 'two')
    expect(edits('main')).toBe('5:one 15:two')
  })

  test('a merge whose checkpoint has expired is remembered', () => {
    const { box, pawl, edits } = history('expired')
    expect(box.fails(1, 'restore', '-w', 'main', '1')).toContain('expired')
    pawl('merge', 'main', 'side')
    expect(edits('main')).toBe('5:second 15:main')
    box.ok('gc')
    box.ok('fsck')
  })
})
