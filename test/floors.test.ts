import { expect, test } from 'vitest'
import { CHECKOUT, Playground } from './support/playground.ts'

test('the floor check refuses imports that go up or sideways', () => {
  const box = new Playground(`mkdir tree store; echo "import '../store/a.ts'; import 'koffi'" > tree/up.ts
    echo "import { a } from '../policy/a.ts'" > tree/side.ts; echo "import '../tree/up.ts'" > store/down.ts`)
  const { status, stdout } = box.exec('node', [`${CHECKOUT}/scripts/check-floors.js`, '.'])
  expect(status).toBe(1)
  expect(stdout.match(/^\S+ imports [^:]+/gm).sort()).toEqual([
    'tree/side.ts imports ../policy/a.ts',
    'tree/up.ts imports ../store/a.ts',
    'tree/up.ts imports koffi',
  ])
})
