import { expect, test } from 'vitest'
import { changedPart, parsePatch } from './lines.ts'

const hunkOf = (body) => parsePatch(`--- a/x.ts\n+++ b/x.ts\n@@ -1,9 +1,9 @@\n${body}`).hunks[0]

test.each([
  ['-a\n+b\n', undefined],
  [' a\r\n-b\r\n+c\r\n', undefined],
  ['-a\r\n+a\n', 'Only the line ends change, from CRLF to LF'],
  ['-a\n+b\r\n', 'Line ends change, from LF to CRLF'],
  [' a\r\n+b\n', 'Line ends are mixed'],
  ['-a\n-b\r\n+a\r\n+b\n', 'Line ends are mixed'],
  ['+a\r\n', 'Lines end in CRLF'],
  [' a\r\n-b\r\n+b\n\\ No newline at end of file\n', undefined],
])('the line ends of %j are described as %j', (body, remark) => {
  expect(hunkOf(body).lineEnds).toBe(remark)
})

test('a carriage return that ends no line stays in the text', () => {
  const { lines } = hunkOf('+a\r\r\n+b\r\n\\ No newline at end of file\n')
  expect(lines.map(({ text }) => text)).toEqual(['a\r', 'b\r'])
})

test("a file's lines are not taken for the patch's headers", () => {
  expect(hunkOf('--- a/y\n+++ b/y\n diff x\n')).toMatchObject({
    path: 'x.ts',
    lines: [{ text: '-- a/y' }, { text: '++ b/y' }, { text: 'diff x', before: 2, after: 2 }],
  })
})

test('a change of mode is put in words', () => {
  const { lines } = parsePatch('diff --git a/x b/x\nold mode 100644\nnew mode 100755\n')
  expect(lines.map(({ text }) => text)).toEqual(['Before: file', 'After: executable file'])
})

test.each([
  ['let count = 10', 'let count = 12', '12'],
  ['\tx', '    x', '    '],
  ['call(one)', 'call(one, two)', ', two'],
  ['same', 'same', undefined],
  ['one thing', 'quite another', undefined],
])('from %j to %j, the changed part is %j', (old, fresh, part) => {
  const range = changedPart(hunkOf(`-${old}\n+${fresh}\n`).lines[1])
  expect(range && fresh.slice(range.start, range.end)).toBe(part)
})
