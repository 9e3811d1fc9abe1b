import { Duplex } from 'node:stream'
import { setImmediate } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { GuestLink, HostLink } from './link.ts'

/** A guest that echoes, behind a port which hosts can be plugged into one after another. */
function echoingGuest() {
  const heard = []
  let plugged = new Duplex()
  const guest = new GuestLink(
    (bytes, sent) => {
      plugged.push(bytes)
      sent()
    },
    (stream) => {
      const own = heard.push([]) - 1
      stream.on('data', (data) => heard[own].push(data) && stream.write(data))
    },
  )
  const plug = (link, room = Number.POSITIVE_INFINITY) => {
    let left = room
    plugged = new Duplex({
      read() {},
      write(bytes, _, done) {
        guest.receive(bytes.subarray(0, Math.max(0, left)))
        left -= bytes.length
        done()
      },
    })
    link.attach(plugged)
    return plugged
  }
  return { plug, heard: () => heard.map((parts) => Buffer.concat(parts)) }
}

const settled = () => setImmediate().then(setImmediate)

test('wherever a daemon was cut off, the guest gets nothing wrong, and the next one a clean stream', () =>
  fc.assert(
    fc.asyncProperty(fc.nat(40_000), fc.uint8Array({ minLength: 1 }), async (cut, message) => {
      const { plug, heard } = echoingGuest()
      const [first, second, long] = [new HostLink(), new HostLink(), Buffer.alloc(30_000, 0xff)]
      plug(first, cut)
      first.stream.write(long)
      await settled()
      plug(second).unshift(Buffer.from('left over \x01\xff'))
      second.stream.write(message)
      await settled()
      expect(second.stream.read()).toEqual(Buffer.from(message))
      const [latest, earlier = Buffer.alloc(0)] = heard().reverse()
      expect(latest).toEqual(Buffer.from(message))
      expect(earlier.equals(long.subarray(0, earlier.length))).toBe(true)
    }),
  ))

test('a stream that was hushed goes on through another port, with nothing lost or repeated', async () => {
  const { plug, heard } = echoingGuest()
  const link = new HostLink()
  const old = plug(link)
  link.stream.write('before ')
  await link.hush()
  old.destroy()
  link.stream.write('during ')
  plug(link)
  link.stream.write('after')
  await settled()
  expect(String(link.stream.read())).toBe('before during after')
  expect(heard().map(String)).toEqual(['before during after'])
})
