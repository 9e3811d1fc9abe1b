// E2B's network options. Its lists of destinations only narrow what the sandbox's rules allow.

import { z } from 'zod'
import { checkOwns, flag, parse, text, unsupported } from '../../api/index.ts'
import { ALL_TRAFFIC, type Egress, isNamePattern, isRange } from '../../policy/egress.ts'
import { updateSettings } from '../../workspace/index.ts'
import { checkKnown, type E2bCall } from './call.ts'
import { openSandbox } from './sandboxes.ts'

const MOST_ENTRIES = 1000

const entry = text.max(255)
const rule = z.strictObject({ transform: z.strictObject({ headers: z.record(text, text).optional() }).optional() })
const outbound = {
  allowOut: z
    .array(
      entry.refine((each) => isRange(each) || isNamePattern(each), 'takes an address, a CIDR range, NAME or *.NAME'),
    )
    .max(MOST_ENTRIES)
    .default([]),
  denyOut: z.array(entry.refine(isRange, 'takes an address or a CIDR range')).max(MOST_ENTRIES).default([]),
  rules: z.record(entry, z.array(rule)).default({}),
}

export const networkOptions = z.looseObject({
  ...outbound,
  allowPublicTraffic: flag,
  httpsPorts: z.array(z.int().min(1).max(65_535)).max(MOST_ENTRIES).optional(),
  maskRequestHost: entry.regex(/^([\w.:[\]-]|\$\{PORT\})+$/, 'takes a host, with or without a port').optional(),
})
const update = z.looseObject({ ...outbound, allow_internet_access: flag })

export function egressOf(
  { allowOut, denyOut, rules }: z.output<z.ZodObject<typeof outbound>>,
  allowInternetAccess: boolean | undefined,
): Egress {
  // A rule with no header does nothing on E2B either. Programs derive `allowOut` from the rules' hosts.
  if (Object.values(rules).some((all) => all.some(({ transform }) => Object.keys(transform?.headers ?? {}).length > 0)))
    throw unsupported('headers in network.rules', 'use a template whose policy names a stored secret; see docs/e2b.md')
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
