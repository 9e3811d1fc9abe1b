import { expect, test } from 'vitest'
import { mergeText } from './merge-text.ts'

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
