import { expect, test } from 'vitest'
import { decodeText } from './encoding.ts'

const TEXT = 'one\r\ntwo\r\ndonnées\r\n'

test('UTF-8 is read with its byte-order mark and its line ends', () => {
  for (const text of ['', TEXT, `\ufeff${TEXT}`]) expect(decodeText(Buffer.from(text), 'a.md')).toBe(text)
})

test.each([
  ['Windows-1252', Buffer.from(TEXT, 'latin1'), 'a.md:3: the text is not UTF-8'],
  ['Windows-1252 with CR alone', Buffer.from('one\rcafé', 'latin1'), 'a.md:2: the text is not UTF-8'],
  ['a character that is cut short', Buffer.from('é\n€').subarray(0, -1), 'a.md:2: the text is not UTF-8'],
  ['UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le'), 'a.md:1: the text is UTF-16'],
  ['big-endian UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le').swap16(), 'a.md:1: the text is UTF-16'],
  ['UTF-16 with no mark', Buffer.from('one', 'utf16le'), 'a.md:1: the text has a NUL byte, as UTF-16 does'],
])('%s is refused with the file, the line and the cause', (_, bytes, message) => {
  expect(() => decodeText(bytes, 'a.md')).toThrow(`${message}; save it as UTF-8`)
})
