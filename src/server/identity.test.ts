import { IncomingMessage } from 'node:http'
import { Socket } from 'node:net'
import { expect, test } from 'vitest'
import { entrances, identify } from './identity.ts'

test("a connection of unknown origin is refused, and only the daemon's own socket is the admin", () => {
  const request = new IncomingMessage(new Socket())
  expect(() => identify(request, undefined)).toThrow('does not know where this connection came from')
  entrances.set(request.socket, { own: true })
  expect(identify(request, undefined)).toMatchObject({ role: 'admin', scope: null })
})
