import { expect, test } from 'vitest'
import { askGit } from '../../../test/support/merge-cases.ts'
import { MemoryBlobs, mergeFiles, numberedLines } from '../../../test/support/trees.ts'
import { CLOSED } from '../../model/metadata.ts'

const TEXT = numberedLines('line')
const OTHER = numberedLines('other')
const edit = (text, number, to = 'edited') => text.replace(`line ${number}\n`, `${to}\n`)
const EDITED = edit(TEXT, 5)
const clean = (files) => ({ files, conflicts: [] })

/** Merges in both directions. `prefer` is 'first' or 'second'. The files must not depend on the direction. */
function merge(base, first, second, { prefer, ...options } = {}) {
  const [forward, backward] = [
    { first: 'ours', second: 'theirs' },
    { first: 'theirs', second: 'ours' },
  ]
  const one = mergeFiles(base, first, second, { ...options, prefer: forward[prefer] })
  const other = mergeFiles(base, second, first, { ...options, prefer: backward[prefer] })
  expect(other.files).toEqual(one.files)
  expect(other.conflicts.flat().sort()).toEqual(one.conflicts.flat().sort())
  return { files: one.files, conflicts: one.conflicts }
}

test('an edit and a new mode follow a rename, with or without edits of its own', () => {
  expect(merge({ a: TEXT }, { 'dir/b': TEXT }, { a: EDITED })).toEqual(clean({ 'dir/b': EDITED }))
  expect(merge({ a: TEXT }, { b: edit(TEXT, 15) }, { a: { text: EDITED, mode: 0o755 } })).toEqual(
    clean({ b: { text: edit(EDITED, 15), mode: 0o755 } }),
  )
  expect(merge({ a: TEXT }, { 'a/a': TEXT }, { a: EDITED })).toEqual(clean({ 'a/a': EDITED }))
  expect(merge({ 'a/a': TEXT }, { a: TEXT }, { 'a/a': EDITED })).toEqual(clean({ a: EDITED }))
})

test('a binary edit follows an exact rename', () => {
  expect(merge({ a: '\0one' }, { b: '\0one' }, { a: '\0two' })).toEqual(clean({ b: '\0two' }))
})

test('an edit follows a renamed directory', () => {
  const moved = merge(
    { 'old/a': TEXT, 'old/b': OTHER },
    { 'new/a': TEXT, 'new/b': OTHER },
    { 'old/a': EDITED, 'old/b': OTHER },
  )
  expect(moved).toEqual(clean({ 'new/a': EDITED, 'new/b': OTHER }))
})

test('both sides may give a file the same new name', () => {
  expect(merge({ a: TEXT }, { b: EDITED }, { b: edit(TEXT, 15) })).toEqual(clean({ b: edit(EDITED, 15) }))
})

test('a file that is less than half the same is no rename', () => {
  const rewritten = numberedLines('line', 9) + numberedLines('new', 11)
  expect(mergeFiles({ a: TEXT }, { a: EDITED }, { b: rewritten }).conflicts).toEqual([['a']])
})

test.each([
  ['a rename against a deletion', { b: TEXT }, {}, ['a', 'b']],
  ['two new names', { b: TEXT }, { 'dir/c': EDITED }, ['a', 'b', 'dir/c']],
  ['a rename onto an added file', { b: TEXT }, { a: TEXT, b: OTHER }, ['b', 'a']],
  ['a rename of an edited file onto an added one', { b: TEXT }, { a: EDITED, b: OTHER }, ['b', 'a']],
  ['a rename onto an added directory', { b: TEXT }, { a: EDITED, 'b/c': OTHER }, ['b', 'a']],
  ['a rename into a directory where a file was added', { 'b/c': TEXT }, { a: EDITED, b: OTHER }, ['b', 'a']],
  ['a rename against a symlink', { b: TEXT }, { a: { target: 'x' } }, ['a', 'b']],
])('%s is one conflict, at which the preferred side stands whole', (_, first, second, keys) => {
  expect(merge({ a: TEXT }, first, second, { prefer: 'first' })).toEqual({ files: first, conflicts: [keys] })
  expect(merge({ a: TEXT }, first, second, { prefer: 'second' })).toEqual({ files: second, conflicts: [keys] })
  expect(mergeFiles({ a: TEXT }, second, first).files).toEqual(second)
})

test('two files that were renamed to one name conflict, and the one that loses keeps its old name', () => {
  const merged = merge({ a: TEXT, b: OTHER }, { c: TEXT, b: OTHER }, { a: TEXT, c: OTHER }, { prefer: 'first' })
  expect(merged).toEqual({ files: { b: OTHER, c: TEXT }, conflicts: [['c', 'a', 'b']] })
})

test('edits that conflict across a rename are marked, or won, under the new name', () => {
  const sides = [{ a: TEXT }, { a: edit(TEXT, 5, 'ours') }, { b: edit(TEXT, 5, 'theirs') }]
  expect(mergeFiles(...sides)).toMatchObject({ conflicts: [['b', 'a']] })
  expect(mergeFiles(...sides).files).toEqual(sides[1])
  expect(mergeFiles(...sides, { prefer: 'ours' }).files).toEqual({ b: sides[1].a })
  const { files, conflicts, marked } = mergeFiles(...sides, { markers: true })
  expect(files).toEqual({ b: edit(TEXT, 5, '<<<<<<< workspace\nours\n=======\ntheirs\n>>>>>>> host') })
  expect([conflicts, marked]).toEqual([[], ['b']])
})

test('a file that was added to a renamed directory conflicts, and moves with markers or if the rename is preferred', () => {
  const sides = [{ 'old/a': TEXT }, { 'new/a': TEXT }, { 'old/a': TEXT, 'old/b': OTHER }]
  const [moved, conflicts] = [{ 'new/a': TEXT, 'new/b': OTHER }, [['old/b', 'new/b']]]
  expect(merge(...sides, { prefer: 'first' })).toEqual({ files: moved, conflicts })
  expect(merge(...sides, { prefer: 'second' })).toEqual({ files: { 'new/a': TEXT, 'old/b': OTHER }, conflicts })
  expect(merge(...sides, { markers: true })).toEqual(clean(moved))
})

test('files stay where they are when each side moves a directory into the one that the other moved', () => {
  const merged = merge({ 'a/x': TEXT, 'b/y': OTHER }, { 'b/x': TEXT, 'b/y': OTHER }, { 'a/x': TEXT, 'a/y': OTHER })
  expect(merged).toEqual(clean({ 'b/x': TEXT, 'a/y': OTHER }))
})

test('an edit is not moved into the wrong one of two identical files', () => {
  const base = { 'old/a/same': TEXT, 'old/b/same': TEXT }
  const renamed = { 'new/a/same': TEXT, 'new/b/same': TEXT }
  expect(merge(base, renamed, { ...base, 'old/a/same': EDITED })).toEqual(clean({ ...renamed, 'new/a/same': EDITED }))
  const sides = [base, { ...base, 'old/b/same': EDITED }, renamed]
  expect(askGit([[...sides, { ...renamed, 'new/a/same': EDITED }]])).toEqual([{ isClean: true, isEqual: true }])
  expect(mergeFiles(...sides).conflicts).toEqual([['old/b/same']])
})

test('ignored files make no conflicts of renames, but an edit follows one', () => {
  const rules = { '.gitignore': 'dist/\n*.pyc\n' }
  const merged = (...sides) => merge(...sides.map((files) => ({ ...rules, ...files })))
  expect(merged({ 'dist/1.js': TEXT }, { 'dist/2.js': EDITED }, { 'dist/3.js': TEXT }).conflicts).toEqual([])
  expect(merged({ 'old/a': TEXT }, { 'new/a': TEXT }, { 'old/a': TEXT, 'old/a.pyc': 'x' }).conflicts).toEqual([])
  expect(merged({ 'dist/a': TEXT }, { 'dist/b': TEXT }, { 'dist/a': EDITED })).toEqual(
    clean({ ...rules, 'dist/b': EDITED }),
  )
})

test.each(['pawl.yaml', '.agent/notes.md', '.git/config', 'sub/.git'])('no edit follows a rename to %s', (path) => {
  expect(mergeFiles({ a: TEXT }, { [path]: TEXT }, { a: EDITED })).toMatchObject({
    files: { [path]: TEXT },
    conflicts: [['a']],
  })
})

test('renames are followed only on request, and only in the project', () => {
  for (const options of [{ renames: false }, { zone: 'outside' }]) {
    expect(mergeFiles({ a: TEXT }, { b: TEXT }, { a: EDITED }, options).conflicts).toEqual([['a']])
  }
})

test("a closed file's placeholder does not replace the renamed file", () => {
  const merged = mergeFiles({ a: TEXT }, { b: TEXT }, { a: { text: '', mode: 0, stamp: CLOSED } })
  expect(merged).toMatchObject({ files: { b: TEXT }, conflicts: [['a', 'b']] })
})

test('a content that is gone leaves a conflict, and no error', () => {
  const blobs = new MemoryBlobs()
  const gone = blobs.write(Buffer.from(TEXT)).content
  blobs.objects.get = (id) => (id === gone ? undefined : Map.prototype.get.call(blobs.objects, id))
  expect(mergeFiles({ a: TEXT }, { b: edit(TEXT, 15) }, { a: EDITED }, { blobs }).conflicts).toEqual([['a']])
})

test('no content is read unless the other side touched a file that was deleted', () => {
  const many = Object.fromEntries(Array.from({ length: 300 }, (_, at) => [`node_modules/${at}`, `${TEXT}${at}`]))
  const merged = mergeFiles({ a: TEXT, b: OTHER }, { a: TEXT, b: 'edited' }, { ...many, b: OTHER })
  expect(merged).toMatchObject({ conflicts: [], bytesRead: 0 })
  expect(mergeFiles({ a: TEXT }, { a: EDITED }, { ...many, b: TEXT })).toMatchObject({ conflicts: [], bytesRead: 0 })
})

test('a conflict among ignored files reads only the ignore rules', () => {
  const rules = { '.gitignore': 'node_modules\n' }
  const sides = [{ 'node_modules/a': TEXT }, { 'node_modules/a': EDITED }, { 'node_modules/b': edit(TEXT, 9) }]
  const merged = mergeFiles(...sides.map((files) => ({ ...rules, ...files })))
  expect(merged.conflicts).toEqual([['node_modules/a']])
  expect(merged.bytesRead).toBeLessThan(TEXT.length)
})

test('a deletion makes way for a directory in place of a file, and for a file in place of a directory', () => {
  expect(merge({ a: TEXT }, {}, { 'a/b': OTHER })).toEqual(clean({ 'a/b': OTHER }))
  expect(merge({ 'a/b': TEXT, 'a/c': 'c' }, { 'a/c': 'c' }, { a: OTHER })).toEqual(clean({ a: OTHER }))
})
