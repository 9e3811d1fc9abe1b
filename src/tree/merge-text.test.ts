import { expect, test } from 'vitest'
import { hasConflictMarkers, mergeText, readMarkers } from './merge-text.ts'

const merge = (...texts) => {
  const { bytes, conflicts } = mergeText(...texts.map((text) => Buffer.from(text, 'latin1')))
  return [bytes.toString('latin1'), conflicts]
}

test('edits that lie apart merge, and keep line ends and bytes that are not UTF-8', () => {
  expect(merge('a\r\n\xff\r\nc', 'A\r\n\xff\r\nc', 'a\r\n\xff\r\nC')).toEqual(['A\r\n\xff\r\nC', []])
})

test('the same edit on both sides is taken once', () => {
  expect(merge('a\nb\nc\n', 'a\nb\nc\nd\n', 'A\nb\nc\nd\n')).toEqual(['A\nb\nc\nd\n', []])
})

test('edits that touch conflict', () => {
  expect(merge('a\nb', 'A\nb', 'a\nB')).toEqual(['<<<<<<< workspace\nA\nb\n=======\na\nB\n>>>>>>> host\n', [[1, 2]]])
})

test('markers end their lines as the file does', () => {
  expect(merge('a\r\nb', 'a\r\nB', 'a\r\nC')[0]).toBe('a\r\n<<<<<<< workspace\r\nB\r\n=======\r\nC\r\n>>>>>>> host\r\n')
})

test.each([
  ['one block of 2,100 lines', 5000, (at) => at < 2100],
  ['every other line of 50,000', 50_000, (at) => at % 2 === 0 && at < 49_000],
])('a change to %s merges with a distant line', (_, length, isChanged) => {
  const text = (many, one) =>
    Array.from({ length }, (_, at) =>
      (many && isChanged(at)) || (one && at === length - 500) ? `new ${at}\n` : `${at}\n`,
    )
      .concat(many ? 'end\n' : [])
      .join('')
  expect(merge(text(false, false), text(true, false), text(false, true))).toEqual([text(true, true), []])
})

const MARKED = merge('a\nb\n', 'a\nB\n', 'a\nC\n')[0]
const FROM_THE_START = merge('a\n', 'B\n', 'C\n')[0]

test.each([
  ['as they were written', MARKED],
  ['with CRLF', MARKED.replaceAll('\n', '\r\n')],
  ['with CR', MARKED.replaceAll('\n', '\r')],
  ['indented', MARKED.replace(/^/gm, '\t  ')],
  ['with trailing space', MARKED.replaceAll('\n', ' \n')],
  ['formatted as shift operators', MARKED.replace('<<<<<<< workspace\n', '<< << << < workspace ')],
  ['formatted as a Markdown heading', MARKED.replace('<<<', '# <<<')],
  ['after a byte order mark', `\ufeff${FROM_THE_START}`],
  ['in UTF-16', Buffer.from(`\ufeff${FROM_THE_START}`, 'utf16le')],
  ['in big-endian UTF-16', Buffer.from(`\ufeff${MARKED}`, 'utf16le').swap16()],
])('markers are found %s', (_, text) => {
  expect(hasConflictMarkers(Buffer.from(text))).toBe(true)
})

test.each(['', "const start = '<<<<<<< workspace'\n", '<<<<<<< HEAD\n', '<<<<<<< workspaces\n'])(
  '%j has no markers',
  (text) => {
    expect(hasConflictMarkers(Buffer.from(text))).toBe(false)
  },
)

test('markers are read back into their two sides, unless that could be done in two ways', () => {
  const read = (text) => readMarkers(Buffer.from(text, 'latin1'))
  expect(read(merge('a\r\nb\r\nc\r\n', '1\r\nb\r\n', '2\r\nb\r\n3\r\n')[0])).toEqual([
    '',
    { ours: '1\r\n', theirs: '2\r\n' },
    'b\r\n',
    { ours: '', theirs: '3\r\n' },
    '',
  ])
  const [marked] = merge('a\n', 'ours\n', 'theirs\n')
  expect(read(`Title\n=======\n${marked}`)?.[0]).toBe('Title\n=======\n')
  expect(read(merge('a\n', 'Title\n=======\n', 'b\n')[0])).toBeUndefined()
  expect(read(marked.replace(/>.*\n/, ''))).toBeUndefined()
  expect(read(`  ${marked}${marked}`)).toBeUndefined()
})
