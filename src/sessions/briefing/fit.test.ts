import fc from 'fast-check'
import { expect, test } from 'vitest'
import { fitInto } from './fit.ts'

test('sections of any length fit, and none is cut if all fit', () => {
  const lines = fc.array(fc.string({ unit: 'grapheme', maxLength: 400, size: 'max' }), { maxLength: 12 })
  const section = fc.record({
    title: fc.constant('T'),
    more: fc.constant('m'),
    weight: fc.integer({ min: 1, max: 12 }),
    lines,
  })
  fc.assert(
    fc.property(fc.array(section, { maxLength: 8 }), fc.integer({ min: 0, max: 9000 }), (sections, room) => {
      const [text, whole] = [fitInto(sections, room), fitInto(sections, 1e9)]
      expect(Buffer.byteLength(text)).toBeLessThanOrEqual(room)
      if (Buffer.byteLength(whole) <= room) expect(text).toBe(whole)
    }),
  )
})
