import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { CachedScript } from './code-cache.ts'

function scratch() {
  const directory = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  onTestFinished(() => rmSync(directory, { recursive: true }))
  return directory
}

test('a cache is used only if it is whole and was made for the same source, and the source runs either way', () => {
  const directory = scratch()
  const [file, cacheFile] = [join(directory, 'program.cjs'), join(directory, 'cache')]
  const load = () => {
    const script = new CachedScript(file, cacheFile)
    const required = []
    script.run((name) => required.push(name))
    return [script.usedCache, ...required]
  }
  writeFileSync(file, 'require("one")')
  expect(load()).toEqual([false, 'one'])
  const cache = new CachedScript(file).toCache()
  for (const damaged of ['', cache.subarray(0, -1), Buffer.from(cache).fill(7, 100)]) {
    writeFileSync(cacheFile, damaged)
    expect(load()).toEqual([false, 'one'])
  }
  writeFileSync(cacheFile, cache)
  expect(load()).toEqual([true, 'one'])
  writeFileSync(file, 'require("two")')
  expect(load()).toEqual([false, 'two'])
})

test('a stack trace names the file and line, and not the directory in which the cache was made', () => {
  const [built, installed] = [scratch(), scratch()]
  for (const directory of [built, installed]) writeFileSync(join(directory, 'program.cjs'), '\nrequire(new Error())')
  writeFileSync(join(installed, 'cache'), new CachedScript(join(built, 'program.cjs')).toCache())
  const script = new CachedScript(join(installed, 'program.cjs'), join(installed, 'cache'))
  const errors = []
  script.run((error) => errors.push(error))
  expect(script.usedCache).toBe(true)
  expect(errors[0].stack.split('\n')[1]).toBe('    at pawl/dist/program.cjs:2:9')
})
