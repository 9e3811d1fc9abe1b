// pawl.yaml, as people write it.
import { posix } from 'node:path'
import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml'
import { PawlError } from '../model/errors.ts'
import { type BytePath, toBytes } from '../model/paths.ts'
import { GiB } from '../model/units.ts'

export const POLICY_FILE = 'pawl.yaml'

export interface Policy {
  record: 'all' | 'writes'
  /** Directories left out of the snapshot, relative to the project. */
  skip: BytePath[]
  /** How long unnamed checkpoints last, and how many bytes they may hold. */
  keep: { days: number; size: number }
  /** Settings that the file has and that nothing enforces. */
  unenforced: string[]
}

const RESERVED = [
  ...['engine', 'files', 'network', 'sshagent', 'questions', 'env', 'secrets'],
  ...['setup', 'services', 'checks', 'agents', 'idletimeoutseconds', 'resources'],
]

export function parsePolicy(text: string): Policy {
  const lines = new LineCounter()
  const document = parseDocument(text.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n'), {
    lineCounter: lines,
    prettyErrors: false,
  })
  const refuse = (where: unknown, problem: string): never => {
    const offset = typeof where === 'number' ? where : isNode(where) ? (where.range?.[0] ?? 0) : 0
    throw new PawlError('invalid-policy', `${POLICY_FILE}:${Math.max(1, lines.linePos(offset).line)}: ${problem}`, {
      hint: `correct ${POLICY_FILE} in the project, outside the workspace`,
    })
  }
  const [error] = document.errors
  if (error) refuse(error.pos[0], error.message)

  const fields = (node: unknown, example: string): { name: string; key: unknown; value: unknown }[] => {
    if (isBlank(node)) return []
    if (!isMap(node)) return refuse(node, `expected settings such as \`${example}\``)
    const found = node.items.map(({ key, value }) => ({ name: word(key).toLowerCase(), key, value }))
    const repeated = found.find(({ name }, at) => found.findIndex((other) => other.name === name) < at)
    return repeated
      ? refuse(repeated.key, `\`${repeated.name}\` is set twice`)
      : found.filter(({ value }) => !isBlank(value))
  }

  const policy: Policy = { record: 'all', skip: [], keep: { days: 14, size: 10 * GiB }, unenforced: [] }
  for (const { name, key, value } of fields(document.contents, 'skip: [datasets]')) {
    if (name === 'version') {
      if (word(value) !== '1') refuse(value, `this pawl reads version 1, not ${word(value)}`)
    } else if (name === 'record') {
      const level = word(value).toLowerCase()
      policy.record = level === 'all' || level === 'writes' ? level : refuse(value, '`record` is `all` or `writes`')
    } else if (name === 'skip') {
      const directory = (item: unknown): BytePath =>
        skippable(word(item)) ??
        refuse(item, '`skip` lists directories inside the project, without wildcards, and not .git')
      policy.skip = (isSeq(value) ? value.items : [value]).map(directory)
    } else if (name === 'keep') {
      for (const limit of fields(value, 'keep: { days: 14, size: 10GiB }')) {
        const amount = word(limit.value)
        if (limit.name === 'days')
          policy.keep.days = parseDays(amount) ?? refuse(limit.value, '`days` is a number, 0 or more')
        else if (limit.name === 'size')
          policy.keep.size = parseSize(amount) ?? refuse(limit.value, '`size` is like 500MiB or 10GiB')
        else refuse(limit.key, `\`keep\` takes \`days\` and \`size\`, not \`${word(limit.key)}\``)
      }
    } else if (!RESERVED.includes(name)) {
      refuse(key, `unknown setting \`${word(key)}\`; the settings are version, skip, keep and record`)
    } else if (name !== 'engine' || word(value).toLowerCase() !== 'native') {
      policy.unenforced.push(word(key))
    }
  }
  return policy
}

function isBlank(node: unknown): boolean {
  return node === null || (isScalar(node) && node.value === null)
}

/** A scalar as it was typed, so that a directory named `007` or `true` keeps its name. */
function word(node: unknown): string {
  return isScalar(node) ? String(node.source ?? node.value).trim() : ''
}

function skippable(path: string): BytePath | undefined {
  const tidy = posix.normalize(path).replace(/\/$/, '')
  return /^(\.?$|\/|~|\.\.(\/|$))|[*?]|(^|\/)\.git(\/|$)/.test(tidy) ? undefined : toBytes(tidy)
}

function parseDays(text: string): number | undefined {
  return /^\d+(\.\d+)?$/.test(text) ? Number(text) : undefined
}

function parseSize(text: string): number | undefined {
  const [, amount, prefix = '', unit] = /^(\d+(?:\.\d+)?) ?([kmgt]?)(i?b)?$/.exec(text.toLowerCase()) ?? []
  if (amount === undefined) return undefined
  return Math.round(Number(amount) * (unit === 'b' ? 1000 : 1024) ** (prefix ? 'kmgt'.indexOf(prefix) + 1 : 0))
}
