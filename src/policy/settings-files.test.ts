import { expect, test } from 'vitest'
import { withoutCredentials } from './settings-files.ts'

test('settings lose their credentials and keep the rest', () => {
  const npmrc = 'registry=https://me:pw@r.example/\n//r.example/:_authToken=abc\n_auth = abc\nalways-auth=true\n'
  expect(withoutCredentials(npmrc)).toBe('registry=https://r.example/\nalways-auth=true\n')
  expect(withoutCredentials('[url "ssh://git@h.example/"]\n[github]\n  token = abc\n')).toBe(
    '[url "ssh://git@h.example/"]\n[github]\n',
  )
})
