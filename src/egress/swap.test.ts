import { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { expect, test } from 'vitest'
import { Swap } from './swap.ts'

test('a value is scrubbed wherever the chunks of an answer are cut', async () => {
  const answer = 'se sec/ret$& and sec%2Fret%24%26 sec'
  for (let cut = 1; cut < answer.length; cut++) {
    const swap = new Swap([{ name: 'A', hosts: [], placeholder: 'P', value: 'sec/ret$&' }])
    expect(await text(Readable.from([answer.slice(0, cut), answer.slice(cut)]).pipe(swap.scrubbing()))).toBe(
      'se P and P sec',
    )
  }
})
