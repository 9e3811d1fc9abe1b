import { createReadStream } from 'node:fs'
import { isAbsolute } from 'node:path'
import type { Command } from 'commander'
import type { Rule } from '../../client/rules.ts'
import { PawlError } from '../../model/errors.ts'
import { beyondLimit, POLICY_BYTES } from '../../model/limits.ts'
import { PATH_RULES, VERDICTS } from '../../model/rules.ts'
import { printable } from '../../model/text.ts'
import { formatBytes } from '../../model/units.ts'
import type { RuleInfo } from '../../protocol/api.ts'
import {
  type Common,
  connection,
  pawl,
  projectOf,
  scopedVerb,
  scopeOf,
  waitFor,
  withWorkspace,
  workspaceVerb,
} from '../context.ts'
import { print, printJson, say, table, warn } from '../output.ts'
import { readText } from '../read-text.ts'

const MEANINGS = {
  allow: 'let it be read, and written with the writes held back',
  'read-only': 'refuse writes',
  ask: 'ask before each access',
  'ask-write': 'ask before each write',
  deny: 'refuse every access',
  hide: 'make it seem absent',
  share: 'write straight through to the host, with no undo',
  unset: 'remove the rule that was set for it',
}

interface Options extends Common {
  host?: string
  sshAgent?: boolean
  gpgAgent?: boolean
  push?: boolean
  save?: boolean
}

export function rule(program: Command): void {
  const parent = program.command('rule').description('say what commands may reach: paths, hosts, signing')
  for (const name of [...PATH_RULES, 'unset'] as const) {
    const command = scopedVerb(parent, `${name} [path]`, MEANINGS[name]).option('--save', 'write it to pawl.yaml')
    if ([...VERDICTS, 'unset'].includes(name))
      command
        .option('--host <name[:port]>', 'for a host; `localhost:PORT` is your own machine')
        .option('--ssh-agent', 'for signing with your SSH agent')
        .option('--gpg-agent', 'for signing with your GPG agent')
        .option('--push', "for pushing and publishing with a login in the project's Git config or .npmrc")
    command.action(async (path: string | undefined, options: Options) => {
      const about = subjectOf(command, path, options)
      const done = await waitFor(
        pawl().rules.set({ ...about, rule: name } as Rule, { ...scopeOf(options), save: options.save }),
      )
      const where = options.save ? 'in pawl.yaml' : options.workspace ? `for ${options.workspace}` : ''
      if (options.json) printJson(done)
      else say(`${printable(done.rule.subject)}: ${name} ${where}`.trimEnd())
      warn(...done.notices)
    })
  }

  workspaceVerb(parent, 'replace', "replace a workspace's own policy, which lies on top of pawl.yaml")
    .argument('<file>', 'settings in the shape of pawl.yaml, or - for stdin')
    .action(async (file: string, options: Common) => {
      const policy = await readPolicy(file)
      const { name, done } = await withWorkspace(options, async (workspace) => ({
        name: workspace.name,
        done: await workspace.setPolicy(policy),
      }))
      if (options.json) printJson(done)
      else say(`step ${done.step}  replaced the policy of ${name}`)
      warn(...done.notices)
    })

  scopedVerb(parent, 'ls', 'list the rules in force')
    .alias('list')
    .action(async (options: Common) => {
      const { rules, notices } = await waitFor(pawl().rules.list(scopeOf(options)))
      if (options.json) printJson(rules)
      else
        print(
          ...table([['RULE', 'FOR', 'FROM'], ...rules.map((each) => [each.rule, label(each), printable(each.source)])]),
        )
      warn(...notices)
    })

  const explain = scopedVerb(parent, 'explain [path]', 'show which rule decides, and where it comes from').option(
    '--host <name[:port]>',
    'for a host',
  )
  explain.action(async (path: string | undefined, options: Options) => {
    const about = subjectOf(explain, path, options, (name) => name) as { path: string } | { host: string }
    const found = await waitFor(pawl().rules.explain(about, scopeOf(options)))
    if (options.json) return printJson(found)
    const by = found.subject === found.target ? '' : `, as ${printable(found.subject)}`
    print(`${printable(found.target)}: ${found.rule}${by} (${printable(found.source)})`)
  })
}

async function readPolicy(file: string): Promise<string> {
  const [name, stream] = file === '-' ? ['stdin', process.stdin] : [file, createReadStream(file)]
  const tooLarge = beyondLimit(`a policy can have ${formatBytes(POLICY_BYTES)}`)
  const text = await readText(stream, name, POLICY_BYTES, tooLarge).catch((cause) => {
    if (cause instanceof PawlError) throw cause
    throw new PawlError('invalid', `cannot read ${name}: ${cause.message}`, { cause })
  })
  // In `cmd | pawl rule replace -`, a failed `cmd` gives empty input, which must not lift every restriction.
  if (text.trim() === '')
    throw new PawlError('invalid', `${name} is empty. Nothing was changed.`, { hint: 'write {} for no settings' })
  return text
}

/**
 * Returns what a rule is about: a path, a host, signing or pushing. A relative path is made absolute, and `quote`
 * escapes any wildcards in the directory's own name, which are meant literally.
 */
function subjectOf(
  command: Command,
  path: string | undefined,
  options: Options,
  quote = (name: string) => name.replace(/[*?[\]{}\\]/g, '\\$&'),
): object {
  const { host, sshAgent, gpgAgent, push } = options
  if ([path, host, sshAgent, gpgAgent, push].filter((given) => given !== undefined).length !== 1 || path === '')
    command.error('give one path or glob, in quotes, or else one of the options that take its place')
  if (path === undefined)
    return host !== undefined ? { host } : push ? { push } : gpgAgent ? { gpgAgent } : { sshAgent }
  const here = connection().url ? null : projectOf(options)
  return { path: here === null || isAbsolute(path) || path.startsWith('~') ? path : `${quote(here)}/${path}` }
}

function label({ kind, subject }: RuleInfo): string {
  if (kind === 'path') return printable(subject)
  if (kind === 'host') return subject === 'default' ? 'any other host' : `host ${subject}`
  return kind === 'push' ? "pushing with the project's logins" : kind === 'gpgAgent' ? 'the GPG agent' : 'the SSH agent'
}
