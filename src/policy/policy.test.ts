import { expect, test } from 'vitest'
import { parsePolicy } from './policy.ts'

test('a BOM, CRLF, ./dir/ and capitals are accepted', () => {
  expect(
    parsePolicy('\ufeffRecord: Writes\r\nskip:\r\n  - ./sets/\r\n  - 007\r\nkeep: { Days: 2, size: 1.5 GiB }\r\n'),
  ).toEqual({
    record: 'writes',
    skip: ['sets', '007'],
    keep: { days: 2, size: 1.5 * 2 ** 30 },
    unenforced: [],
  })
})

test.each([
  'skpi: [a]',
  'skip: [../a]',
  'skip: [.git]',
  'skip: ["*.bin"]',
  'keep: { days: -1 }',
  'keep: 3',
  'version: 2',
  'record: all',
])('the line of `%s` is named', (line) => expect(() => parsePolicy(`record: all\n${line}\n`)).toThrow(/^pawl.yaml:2: /))
