import { expect, test } from 'vitest'
import { checksumsOf, lineTracker } from './lines.ts'

test.each([
  ['stays where nothing changed', 'a b c', 'a b c', 2, 2, false],
  ['moves down with lines added above', 'a b c', 'x y a b c', 2, 4, false],
  ['moves up with lines removed above', 'a b c', 'b c', 3, 2, false],
  ['stays with lines added below', 'a b c', 'a b x c', 2, 2, false],
  ['is told apart from lines like it', 'f } g } h }', 'e } f } g } h }', 4, 6, false],
  ['is followed when it alone is moved', 'a b c d e', 'b c d e a', 1, 5, false],
  ['is outdated once edited', 'a b c', 'x a B c', 2, 3, true],
  ['is outdated once deleted, though lines like it remain', 'f } g 1 } 2 h }', 'f } h }', 5, 3, true],
  ['is outdated when the end of the file goes', 'a b c', 'a', 3, 1, true],
])('a line %s', (_, before, after, line, now, outdated) => {
  const track = lineTracker(checksumsOf(before.split(' ')), checksumsOf(after.split(' ')))
  expect(track(line)).toEqual({ line: now, outdated })
})

test('a change of line ends outdates nothing', () => {
  expect(checksumsOf(['a\r\n', 'b'])).toEqual(checksumsOf(['a\n', 'b\n']))
})
