import assert from 'node:assert/strict'
import { test } from 'node:test'
import { median } from './median.mjs'

test('it is the middle number, and the list is left as it was', () => {
  const numbers = [10, 9, 100, 2, 30]
  assert.equal(median(numbers), 10)
  assert.deepEqual(numbers, [10, 9, 100, 2, 30])
})
