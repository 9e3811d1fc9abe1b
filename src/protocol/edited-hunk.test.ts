import { expect, test } from 'vitest'
import { readEditedHunk } from './edited-hunk.ts'

const HUNK = '@@ -1,5 +1,5 @@\n top\n-a\n-b\n+A\n+B\n \n end\n'
const UNENDED = '@@ -1,1 +1,2 @@\n-a\n\\ No newline at end of file\n+a\n+b\n\\ No newline at end of file\n'

test.each([
  ['apply', HUNK, HUNK, ['A\n', 'B\n']],
  ['discard', HUNK, HUNK, ['a\n', 'b\n']],
  ['apply', HUNK, '# note\n top\n-a\n+A\n b\n\n end', ['A\n', 'b\n']],
  ['discard', HUNK, ' top\n-a\n+A\n B\n \n end\n', ['a\n', 'B\n']],
  ['apply', '-a\r\n+A\r\n+B\r\n \r\n', '-a\r\n+B\r\n\r\n', ['B\r\n']],
  ['apply', UNENDED, UNENDED, ['a\n', 'b']],
])('an edited hunk gives the chosen lines: %s %j %j', (verb, hunk, edited, lines) => {
  expect(readEditedHunk(verb, hunk, edited)).toEqual(lines)
})

test.each([
  [HUNK, HUNK.replace('+A', '+mine'), '"+mine" is new'],
  [HUNK, HUNK.replace('+A\n+B', '+B\n+A'), '"+A" is new or out of order'],
  [HUNK, HUNK.replace('-a\n', ''), '"-a" was changed'],
  [HUNK, `${HUNK} more\n`, '" more" was changed'],
  [HUNK, HUNK.replace(' top', '-top'), '"-top" is no change of this hunk'],
  [HUNK, HUNK.replace('+A', 'A'), '"A" does not start with'],
  [HUNK, `${HUNK.replace('+B\n', '')}+B\n`, '"+B" was moved'],
  [UNENDED, UNENDED.replace('-a', ' a'), '" a" has no line end'],
])('an edit that does more than choose lines is refused: %j %j', (hunk, edited, problem) => {
  expect(readEditedHunk('apply', hunk, edited)).toEqual({ problem: expect.stringContaining(problem) })
})
