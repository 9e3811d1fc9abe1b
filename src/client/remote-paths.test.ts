import { afterEach, expect, test, vi } from 'vitest'
import { linuxPathOf } from './remote-paths.ts'

vi.mock('node:path', async (real) => ({ ...(await real()).win32 }))
afterEach(() => vi.restoreAllMocks())

function onWindows(directory) {
  vi.spyOn(process, 'platform', 'get').mockReturnValue('win32')
  vi.spyOn(process, 'cwd').mockReturnValue(directory)
}

test("on Windows, a Linux path gets no drive, and a path on a drive becomes WSL's", () => {
  onWindows('C:\\Users\\me')
  expect(linuxPathOf('/home/me/app/')).toBe('/home/me/app')
  expect(linuxPathOf('src\\app')).toBe('/mnt/c/Users/me/src/app')
  expect(linuxPathOf('D:/')).toBe('/mnt/d')
  expect(() => linuxPathOf('\\\\server\\share\\app')).toThrow('is on a network share')
})

test("a WSL machine's files have the path that they have there", () => {
  onWindows('\\\\wsl.localhost\\Debian\\home\\me\\app')
  expect(linuxPathOf('lib')).toBe('/home/me/app/lib')
  expect(linuxPathOf('\\\\wsl$\\Debian\\srv')).toBe('/srv')
  expect(linuxPathOf('//wsl.localhost/Debian')).toBe('/')
})
