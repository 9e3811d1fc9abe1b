// Gives commands a GnuPG home of their own, with the user's public keys and a way to the host's agent. The user's own
// home will not do: gpg writes lock files there, beside the private keys.
import { execFile } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from 'node:fs'
import { isAbsolute } from 'node:path'
import { promisify } from 'node:util'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { toBytes } from '../../model/paths.ts'
import type { Env } from '../../model/programs.ts'
import { isClosed } from '../../model/rules.ts'
import { MiB } from '../../model/units.ts'
import { DEFAULT } from '../../policy/paths.ts'
import { INSIDE } from '../../protocol/home.ts'
import { logError } from '../../store/index.ts'
import type { WorkingCopy, Workspace } from '../../workspace/index.ts'
import { ruleFor } from '../gates.ts'

const PRIVATE_KEYS = 'private-keys-v1.d'
const KEYRINGS = ['pubring.kbx', 'pubring.gpg', 'public-keys.d/pubring.db']
const COPIED = ['gpg.conf', 'trustdb.gpg']
const SOCKET = 'S.gpg-agent'
/** GnuPG follows a file like this one in place of a socket. */
const REDIRECT = Buffer.from(`%Assuan%\nsocket=${INSIDE['gpg-agent']}\n`)
const EXPORT = '--batch --no-armor --no-auto-check-trustdb --export-options export-local-sigs --export'.split(' ')
const UNREADABLE = [...VANISHED, 'EACCES']

/**
 * Returns the value for a command's GNUPGHOME. It is undefined if the user has no key to sign with, or has opened their
 * own home or agent by a rule for its path.
 */
export async function provideGnupgHome(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  env: Env,
): Promise<string | undefined> {
  const named = env.GNUPGHOME || `${env.HOME}/.gnupg`
  if (!workspace.project.source.hostAccess || !isAbsolute(named) || !existsSync(named)) return undefined
  const home = realpathSync(named)
  const ruleOf = (name: string) => ruleFor(workspace, toBytes(`${home}/${name}`))
  const isForbidden = (name: string): boolean => isClosed(ruleOf(name)?.rule) && ruleOf(name)?.source !== DEFAULT
  const uid = workspace.engine.usesHostSystem ? process.getuid?.() : 0
  const isShared = [`${home}/${SOCKET}`, `/run/user/${uid}/gnupg/${SOCKET}`].some(
    (path) => ruleFor(workspace, toBytes(path))?.rule === 'share',
  )
  // Without a keyring, gpg would create one on the host.
  const hasKeys =
    KEYRINGS.some((name) => existsSync(`${home}/${name}`)) &&
    tolerate(UNREADABLE, () => readdirSync(`${home}/${PRIVATE_KEYS}`).length > 0)
  const isOpen = workspace.seesHost && (isShared || !isClosed(ruleOf(PRIVATE_KEYS)?.rule))
  const isWanted = workspace.policy.gpgAgent.rule === 'allow' || (!isOpen && !KEYRINGS.some(isForbidden))
  if (!hasKeys || !isWanted) return undefined

  const copied = COPIED.filter((name) => !isForbidden(name))
  const stamps = [...KEYRINGS, ...copied].map((name) => {
    const status = tolerate(UNREADABLE, () => statSync(`${home}/${name}`))
    return [name, status?.size, status?.mtimeMs]
  })
  // A change on the host makes a new directory, so that none changes under a running gpg.
  const name = `gnupg-${createHash('sha256').update(`${home} ${stamps}`).digest('hex').slice(0, 12)}`
  if (workingCopy.provided.has(name)) return `/run/${name}`
  try {
    const seed = (path: string, bytes: Buffer | undefined) => bytes && workingCopy.channel.call('seed', { path, bytes })
    const options = { env, cwd: '/', encoding: 'buffer', timeout: 10_000, maxBuffer: 64 * MiB } as const
    await seed(`${name}/pubring.gpg`, (await promisify(execFile)('gpg', EXPORT, options)).stdout)
    for (const file of copied)
      await seed(
        `${name}/${file}`,
        tolerate(UNREADABLE, () => readFileSync(`${home}/${file}`)),
      )
    // gpg looks below /run/user if its user has a directory there, and otherwise in its home.
    for (const directory of [name, `user/${uid}/gnupg/${socketDirectoryOf(`/run/${name}`)}`])
      await seed(`${directory}/${SOCKET}`, REDIRECT)
  } catch (error) {
    // A command that does not use GnuPG must still run.
    logError('cannot give the workspace the public GPG keys', error)
    return undefined
  }
  workingCopy.noteProvided(name)
  return `/run/${name}`
}

/** GnuPG names a home's socket directory by the first 120 bits of its path's SHA-1, in z-base-32. */
function socketDirectoryOf(home: string): string {
  const bits = BigInt(`0x${createHash('sha1').update(home).digest('hex').slice(0, 30)}`)
  const digits = [...bits.toString(32).padStart(24, '0')]
  return `d.${digits.map((digit) => 'ybndrfg8ejkmcpqxot1uwisza345h769'[Number.parseInt(digit, 32)]).join('')}`
}
