import { expect, test } from 'vitest'
import { obstacle } from './local.ts'

test('macOS and Windows are told where pawl can run', () => {
  expect(obstacle('darwin', 'arm64', () => '')).toMatchObject({
    code: 'unsupported',
    hint: expect.stringContaining('lima'),
  })
  expect(obstacle('win32', 'x64', () => '')).toMatchObject({
    code: 'unsupported',
    hint: expect.stringContaining('wsl --install'),
  })
  expect(obstacle('linux', 'x64', () => '')).toBeUndefined()
})
