import { expect, test } from 'vitest'
import { CHECKOUT, Playground } from './support/playground.ts'

test('the floor check refuses imports that go up or sideways', () => {
  const box = new Playground(`mkdir tree store; printf '%s\\n' "import '../store/a.ts'" "import 'koffi'" > tree/up.ts
    echo "import { a } from '../policy/a.ts'" > tree/side.ts; echo "import '../tree/up.ts'" > store/down.ts`)
  const { status, stdout } = box.exec('node', [`${CHECKOUT}/scripts/check-floors.js`, '.'])
  expect(status).toBe(1)
  expect(stdout.match(/^\S+ imports [^:]+/gm).sort()).toEqual([
    'tree/side.ts imports ../policy/a.ts',
    'tree/up.ts imports ../store/a.ts',
    'tree/up.ts imports koffi',
  ])
})

test("the floor check refuses a cycle, an import past a folder's index and a crowded folder", () => {
  const box = new Playground(`mkdir store git tree; for n in $(seq 31); do touch tree/$n.ts; done
    echo "import { b } from './b.ts'" > store/a.ts; echo "export { a } from './a.ts'" > store/b.ts
    echo "import type { D } from './d.ts'" > store/c.ts; echo "import { c } from './c.ts'" > store/d.ts
    echo "import { a } from '../store/a.ts'" > git/past.ts; echo "import { a } from '../store/index.ts'" > git/through.ts`)
  const { status, stdout } = box.exec('node', [`${CHECKOUT}/scripts/check-floors.js`, '.'])
  expect(status).toBe(1)
  expect(stdout.trim().split('\n')).toEqual([
    'git/past.ts imports ../store/a.ts: import store/index.ts instead',
    'an import cycle: store/a.ts -> store/b.ts -> store/a.ts',
    'tree/ has 31 files: split it by job',
  ])
})

test('the floor check lets a client import the type of a schema, but not load it', () => {
  const box = new Playground(`mkdir protocol client; echo "import { z } from 'zod'" > protocol/a.ts
    echo "import type { A } from '../protocol/a.ts'" > client/typed.ts; echo "import { a } from '../protocol/a.ts'" > client/loads.ts`)
  const { status, stdout } = box.exec('node', [`${CHECKOUT}/scripts/check-floors.js`, '.'])
  expect(status).toBe(1)
  expect(stdout).toBe('zod slows the start, so import only types: client/loads.ts -> protocol/a.ts -> zod\n')
})

test('the floor check refuses SQL outside the folder that owns the table', () => {
  const box = new Playground(`mkdir store control server
    echo "'UPDATE OR REPLACE ledger SET root = 1'" | tee store/schema.ts control/own.ts > server/foreign.ts`)
  const { status, stdout } = box.exec('node', [`${CHECKOUT}/scripts/check-floors.js`, '.'])
  expect([status, stdout]).toEqual([1, 'server/foreign.ts has SQL for the table ledger, which control/ owns\n'])
})

test('the floor check refuses advice that is fixed in the wording of a terminal', () => {
  const box = new Playground(`mkdir access cli; echo "remedy: 'pawl stop'" | tee cli/spelled.ts > access/spelled.ts
    echo "render(hint, 'terminal')" | tee cli/rendered.ts > access/rendered.ts`)
  const { stdout } = box.exec('node', [`${CHECKOUT}/scripts/check-floors.js`, '.'])
  expect(stdout.match(/^\S+/gm)).toEqual(['access/rendered.ts', 'access/spelled.ts:1'])
})
