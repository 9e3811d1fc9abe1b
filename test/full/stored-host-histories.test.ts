// As stored-histories.test.ts, for the histories in which workspaces have seen different states of the host.
import { describe, expect, test } from 'vitest'
import { HISTORIES, storedHistory } from '../support/fixtures.ts'

describe.for(HISTORIES)('%s', (fixture) => {
  const history = (project) => storedHistory(fixture, project)

  test.for([
    ['main', 'side'],
    ['side', 'main'],
  ])('after syncs at different times, %s merges %s and applies without reverting the host', ([ours, theirs]) => {
    const { box, pawl, edits, hostEdits } = history('synced-apart')
    pawl('merge', ours, theirs)
    pawl('merge', theirs, ours)
    expect(edits(theirs)).toBe('1:host-new 10:main 20:side')
    expect(box.pending('-w', ours)).toEqual(['modified f'])
    pawl('apply', ours)
    expect(hostEdits()).toBe('1:host-new 10:main 20:side')
    expect(box.host('ls')).not.toContain('brief')
  })

  test('a sync that came through a merge is not taken for work of the workspace', () => {
    const { pawl, edits, hostEdits } = history('synced-merged')
    pawl('merge', 'side', 'main')
    expect(edits('side')).toBe('1:host-old 5:host-newest 10:main 20:side')
    pawl('apply', 'main')
    expect(hostEdits()).toBe('1:host-old 5:host-newest 10:main 20:side')
  })

  test('a restore has dropped the merge before it, and kept the sync', () => {
    const { box, pawl, edits, hostEdits } = history('restored')
    expect(edits('main')).toBe('1:host 15:main 25:later')
    pawl('merge', 'side', 'main')
    pawl('merge', 'main', 'side')
    expect([edits('main'), edits('side')]).toEqual(Array(2).fill('1:host 5:side 15:main 25:later'))
    box.host('sed -i 1s/host/host-again/ f')
    pawl('apply', 'side')
    expect(hostEdits()).toBe('1:host-again 5:side 15:main 25:later')
  })

  test('a fork from before an apply has nothing left to say about the applied lines', () => {
    const { box, pawl, edits, hostEdits } = history('applied')
    expect(box.pending('-w', 'main')).toEqual([])
    pawl('apply', 'side')
    expect(hostEdits()).toBe('5:host 15:second 25:side')
    pawl('sync', 'main')
    expect(edits('main')).toBe('5:host 15:second 25:side')
  })

  test('what a partial apply left out is still pending, and what it moved is not merged twice', () => {
    const { box, pawl, hostEdits } = history('partly-applied')
    expect(box.pending('-w', 'main')).toEqual(['modified f', 'modified g'])
    pawl('sync', 'main')
    pawl('merge', 'side', 'main')
    expect(box.host('grep -c held g || :')).toBe('0\n')
    pawl('apply', 'side')
    expect([hostEdits(), box.host('grep held g')]).toEqual(['5:second 25:side', 'held\n'])
  })
})
