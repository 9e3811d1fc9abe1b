// Runs the steps of an E2B template in a temporary workspace, and saves that as a template.

import { createReadStream } from 'node:fs'
import { z } from 'zod'
import { inWords, savingAs, text, unsupported } from '../../../api/index.ts'
import { ensureReady, stopWorkspace, writeFile } from '../../../exec/index.ts'
import { PawlError, toPawlError } from '../../../model/errors.ts'
import { shellWord } from '../../../model/units.ts'
import { logFault } from '../../../store/index.ts'
import { BUILD_SECONDS, buildName, saveTemplate, usingUp } from '../../../templates/index.ts'
import type { Workspace } from '../../../workspace/index.ts'
import type { E2bCall } from '../call.ts'
import { BASE_TEMPLATE, startFrom } from '../templates.ts'
import type { Build } from './build.ts'
import { READY_CHECK, runScript, waitUntilReady } from './scripts.ts'

/** What the SDK sends when a template names nothing to start from. */
const BASE_IMAGE = 'e2bdev/base'
const USERS = ['', 'user', 'root']
const ARCHIVE = '/tmp/e2b-copy.tar'

const step = z.object({
  type: z.enum(['COPY', 'RUN', 'ENV', 'WORKDIR', 'USER']),
  args: z.array(z.string()).default([]),
  filesHash: text.optional(),
})
export const recipe = z.object({
  fromImage: text.optional(),
  fromTemplate: text.optional(),
  steps: z.array(step).default([]),
  startCmd: z.string().optional(),
  readyCmd: z.string().optional(),
})
type Step = z.output<typeof step>
type Recipe = z.output<typeof recipe>

/** Copies as Docker does. Its arguments are the source, which may be a pattern, the destination and a mode. */
const COPY = `set -e; staged=$(mktemp -d); trap 'rm -rf "$staged" ${ARCHIVE}' EXIT
tar -xpf ${ARCHIVE} --no-same-owner -C "$staged"
shopt -s globstar dotglob; IFS=
if [ -e "$staged/$1" ] || [ -L "$staged/$1" ]; then sources=("$staged/$1"); else sources=("$staged"/$1); fi
for source in "\${sources[@]}"; do
  [ -z "$3" ] || find "$source" -type f -exec chmod "$3" {} +
  if [ -d "$source" ] && [ ! -L "$source" ]; then
    mkdir -p -- "$2"; find "$source" -mindepth 1 -maxdepth 1 -exec cp -a -t "$2" {} +
  elif [[ $2 == */ || \${#sources[@]} -gt 1 ]]; then mkdir -p -- "$2"; cp -a -t "$2" "$source"
  else mkdir -p -- "$(dirname -- "$2")"; cp -a -- "$source" "$2"; fi
done`

/** Builds the template, and leaves the outcome in `build`. */
export async function runBuild(call: E2bCall, build: Build, given: Recipe): Promise<void> {
  const { registry, identity } = call
  const { steps, startCmd, readyCmd } = given
  let at = 'base'
  try {
    const inBash = (script: string): string[] => ['bash', '-lc', preamble(steps) + script]
    const policy = {
      services: startCmd ? { start: { run: inBash(startCmd) } } : undefined,
      checks: readyCmd ? { [READY_CHECK]: inBash(readyCmd) } : undefined,
    }
    const options = { policy, owners: identity.marks, ttlSeconds: BUILD_SECONDS }
    const workspace = await startFrom(call, baseOf(given), buildName(), options)
    await usingUp(registry, workspace, async () => {
      for (const [index, each] of steps.entries()) {
        at = String(index + 1)
        build.log(`[${at}/${steps.length}] ${each.type} ${each.type === 'ENV' ? '' : each.args.join(' ')}`)
        await runStep(call, build, workspace, each, preamble(steps.slice(0, index)))
      }
      at = 'finalize'
      await ensureReady(workspace, identity, true)
      await waitUntilReady(call, workspace)
      await stopWorkspace(workspace)
      const { notices } = await saveTemplate(registry, workspace, savingAs(identity, build.name))
      for (const { message } of notices) build.log(message)
    })
    build.status = 'ready'
  } catch (error) {
    logFault('could not build a template', error)
    build.reason = { message: inWords(toPawlError(error)), step: at }
    build.status = 'error'
  } finally {
    build.deleteUploads()
  }
}

function baseOf({ fromTemplate, fromImage = BASE_IMAGE }: Recipe): string {
  if (fromTemplate === undefined && fromImage !== BASE_IMAGE)
    throw unsupported(`container images, such as ${fromImage}`, 'start with `fromBaseImage` or `fromTemplate`')
  return fromTemplate ?? BASE_TEMPLATE
}

async function runStep(call: E2bCall, build: Build, workspace: Workspace, given: Step, before: string): Promise<void> {
  const { type, args, filesHash = '' } = given
  const [first = '', second = '', third = '', mode = ''] = args
  const user = { USER: first, RUN: second, COPY: third, ENV: '', WORKDIR: '' }[type]
  if (!USERS.includes(user)) throw unsupported(`the user ${JSON.stringify(user)}`, 'a sandbox has one user')
  const run = (script: string, ...values: string[]): Promise<void> =>
    runScript(call, workspace, { what: `${type} ${first}`, script: before + script, values }, (text) => build.log(text))
  if (type === 'RUN') await run(first)
  if (type === 'WORKDIR') await run('mkdir -p -- "$1"', first)
  if (type !== 'COPY') return
  const upload = build.uploads.get(filesHash)
  if (upload?.state !== 'complete') throw new PawlError('invalid', `the files for COPY ${first} were not uploaded`)
  await writeFile(workspace, call.identity, { path: ARCHIVE }, createReadStream(upload.file))
  await run(COPY, first, second, mode)
}

/** The shell lines that give a command the variables and the directory that `steps` have set. */
function preamble(steps: Step[]): string {
  const lines = steps.flatMap(({ type, args }) => {
    if (type === 'WORKDIR') return `cd -- ${shellWord(args[0] ?? '')} || exit`
    if (type !== 'ENV') return []
    return args.flatMap((name, at) =>
      at % 2 ? [] : `export ${shellWord(name)}=${expanding(args[at + 1] ?? '')} || exit`,
    )
  })
  return lines.map((line) => `${line}\n`).join('')
}

/** Quotes a value so that the shell expands only `$NAME` and `${NAME}` in it, as in `/opt/bin:$PATH`. */
function expanding(value: string): string {
  return `"${value.replace(/["\\`]|\$(?![A-Za-z_]|\{\w+\})/g, '\\$&')}"`
}
