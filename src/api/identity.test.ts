import { IncomingMessage } from 'node:http'
import { Socket } from 'node:net'
import { expect, test } from 'vitest'
import { entrances, identify } from './identity.ts'

test("a connection of unknown origin is refused, and only the daemon's own socket is the admin", async () => {
  const request = new IncomingMessage(new Socket())
  await expect(identify(request, undefined)).rejects.toThrow('does not know where this connection came from')
  entrances.set(request.socket, { own: true })
  expect(await identify(request, undefined)).toMatchObject({ role: 'admin', scope: null })
})
