import { execFileSync } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import { machine } from 'node:os'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { CHECKOUT } from '../support/playground.ts'

test('musl exports every C function that pawl declares', () => {
  const files = readdirSync(join(CHECKOUT, 'src'), { recursive: true }).filter((name) => name.endsWith('.ts'))
  const source = files.map((name) => readFileSync(join(CHECKOUT, 'src', name), 'utf8')).join('\n')
  const declared = [...source.matchAll(/\bdeclare(?:Now)?\(\s*'[^'(]*?(\w+)\(/g)].map(([, name]) => name)
  expect(declared).toContain('posix_spawn')
  // Each call must have been understood, so none may take its prototype from a variable.
  expect(declared).toHaveLength(source.match(/= declare(Now)?\(\s*(?!prototype)/g).length)
  const table = execFileSync('nm', ['-D', '--defined-only', `/lib/ld-musl-${machine()}.so.1`], { encoding: 'utf8' })
  const exported = new Set(table.match(/\w+$/gm))
  expect(declared.filter((name) => !exported.has(name))).toEqual([])
})
