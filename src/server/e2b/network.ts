// E2B's network options. Its lists of destinations only narrow what the sandbox's rules allow.
import { z } from 'zod'
import { ALL_TRAFFIC, type Egress, isNamePattern, isRange } from '../../policy/egress.ts'
import { updateSettings } from '../../workspace/index.ts'
import { checkOwns } from '../identity.ts'
import { flag, parse, text } from '../parse.ts'
import { checkKnown, type E2bCall } from './call.ts'
import { openSandbox } from './sandboxes.ts'

const MOST_ENTRIES = 1000

const entry = text.max(255)
const lists = {
  allowOut: z
    .array(
      entry.refine((each) => isRange(each) || isNamePattern(each), 'takes an address, a CIDR range, NAME or *.NAME'),
    )
    .max(MOST_ENTRIES)
    .default([]),
  denyOut: z.array(entry.refine(isRange, 'takes an address or a CIDR range')).max(MOST_ENTRIES).default([]),
}

export const networkOptions = z.looseObject({
  ...lists,
  allowPublicTraffic: flag,
  maskRequestHost: entry.regex(/^([\w.:[\]-]|\$\{PORT\})+$/, 'takes a host, with or without a port').optional(),
})
const update = z.looseObject({ ...lists, allow_internet_access: flag })

export function egressOf(
  { allowOut, denyOut }: { allowOut: string[]; denyOut: string[] },
  allowInternetAccess: boolean | undefined,
): Egress {
  const deny = allowInternetAccess === false ? [...new Set([...denyOut, ALL_TRAFFIC])] : denyOut
  return { allow: allowOut, deny }
}

/** Replaces both lists. Connections that are open stay open. */
export async function updateNetwork(call: E2bCall, id: string, body: unknown): Promise<void> {
  const sandbox = openSandbox(call, id)
  checkOwns(call.identity, sandbox)
  const given = parse(update, body)
  checkKnown(given, update, 'network.')
  const egress = egressOf(given, given.allow_internet_access)
  await sandbox.withLock('none', (locked) => updateSettings(locked, { config: { egress } }))
}
