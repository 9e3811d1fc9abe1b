// The line that SFTP sends with each entry of a directory, in the style of `ls -l`.
import type { Stats } from 'node:fs'

/** By the four highest bits of a mode. */
const TYPES = '?pc?d?b?-?l?s???'

export function longName(name: Buffer, { mode, nlink, uid, gid, size, mtime }: Stats): Buffer {
  const permissions = [...'rwxrwxrwx'].map((letter, at) => (mode & (0o400 >> at) ? letter : '-')).join('')
  const [, month, day, year, time = ''] = mtime.toString().split(' ')
  const when = mtime.getFullYear() === new Date().getFullYear() ? time.slice(0, 5) : ` ${year}`
  const numbers = [`${nlink}`.padStart(4), `${uid}`.padEnd(8), `${gid}`.padEnd(8), `${size}`.padStart(8)]
  return Buffer.concat([
    Buffer.from(`${TYPES[mode >> 12]}${permissions} ${numbers.join(' ')} ${month} ${day} ${when} `),
    name,
  ])
}
