import { expect, test } from 'vitest'
import { languageOf } from './language.ts'
import { tokenize } from './tokens.ts'

test.each([
  ['src/App.TSX', 'const a = "<&>"', 'const'],
  ['Dockerfile.dev', 'FROM node', 'FROM'],
  ['Cargo.toml', '[package]', '[package]'],
  ['bin/tool', '#!/usr/bin/env -S python3 -u\nimport os', 'import'],
  ['run', '#!/bin/sh\nif true', 'if'],
  ['index.html', '<p title="&amp;">x</p><script>let a</script>', 'let'],
])('%s is highlighted', (path, text, word) => {
  const lines = text.split('\n')
  const tokens = tokenize({ language: languageOf(path, lines[0]), lines })
  expect(tokens.at(-1).map(({ start, end }) => lines.at(-1).slice(start, end))).toContain(word)
})

test('other files are plain text', () => {
  for (const path of ['notes.txt', 'LICENSE', 'a.d/file', '.gitignore']) expect(languageOf(path, 'if')).toBeUndefined()
  for (const language of ['xyz', 'constructor', '__proto__']) expect(tokenize({ language, lines: ['if'] })).toEqual([])
})
