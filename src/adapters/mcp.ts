// An MCP server on stdio for the briefing, tasks, checks, notes and side effects. The daemon treats its calls as an
// agent's, even if it was started outside a workspace.

import { PassThrough } from 'node:stream'
import { setTimeout } from 'node:timers/promises'
import { McpServer } from '@modelcontextprotocol/server'
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio'
import { z } from 'zod'
import { Connection } from '../client/connection.ts'
import type { ExecResult } from '../client/exec.ts'
import { Checks } from '../client/handoff/checks.ts'
import { once } from '../client/handoff/ledger.ts'
import { Notes } from '../client/handoff/notes.ts'
import { Tasks } from '../client/handoff/tasks.ts'
import { Link } from '../client/link.ts'
import { toPawlError } from '../model/errors.ts'
import { VERSION } from '../model/version.ts'
import { inTerminal } from '../model/wording.ts'
import type { Moved, Step } from '../protocol/api.ts'
import { TASK_ENDINGS } from '../protocol/handoff.ts'

const SETTLE_MS = 100
const OUTPUT_SHOWN = 8000
const STEPS_SHOWN = 20
const PATHS_SHOWN = 20

const text = z.string()

/** Serves MCP, and resolves once the client has closed stdin and its requests have been answered. */
export async function serveMcp(workspace: { id: number; directory: string }): Promise<void> {
  const link = new Link(new Connection('mcp'), workspace)
  const running = new Set<Promise<unknown>>()
  // A client may send its last requests and close stdin at once. Hide the end of input from the transport, which would
  // drop their answers.
  const input = process.stdin.pipe(new PassThrough(), { end: false })
  serveStdio(() => buildServer(link, running), { transport: new StdioServerTransport(input, process.stdout) })
  await new Promise((ended) => process.stdin.once('end', ended))
  do await Promise.all(running)
  while ((await setTimeout(SETTLE_MS, running)).size > 0)
}

function buildServer(link: Link, running: Set<Promise<unknown>>): McpServer {
  const [checks, tasks, notes] = [new Checks(link), new Tasks(link), new Notes(link)]
  const server = new McpServer({ name: 'pawl', version: VERSION }, { instructions: 'Call `brief` first.' })
  const tool = <Shape extends z.ZodRawShape>(
    name: string,
    description: string,
    shape: Shape,
    work: (input: z.output<z.ZodObject<Shape>>) => Promise<unknown>,
  ): void => {
    const annotations = { readOnlyHint: ['brief', 'tasks', 'log'].includes(name) }
    server.registerTool(name, { description, inputSchema: z.object(shape as z.ZodRawShape), annotations }, (input) => {
      const answer = work(input as z.output<z.ZodObject<Shape>>).then(
        (result) => said(typeof result === 'string' ? result : JSON.stringify(result)),
        (error) => {
          const { message, hint } = inTerminal(toPawlError(error))
          return { ...said(hint ? `${message}\nhint: ${hint}` : message), isError: true }
        },
      )
      running.add(answer)
      return answer.finally(() => running.delete(answer))
    })
  }

  tool(
    'brief',
    'The goal, the tasks, unsettled effects, pending changes and memory.',
    {},
    async () => (await link.get('briefing')).text,
  )
  tool('tasks', 'Lists the tasks. A done one is stale once a file that its check read has changed.', {}, () =>
    tasks.list(),
  )
  tool(
    'add_task',
    'Adds a task. `check` is a shell line that must pass for it to be done; `after` are the tasks that come first.',
    { id: text, title: text.optional(), check: text.optional(), after: z.array(text).optional() },
    (task) => tasks.add(task),
  )
  tool(
    'claim_task',
    'Claims a task, by default the next that is free, so that no other agent takes it.',
    { id: text.optional() },
    async ({ id }) => (await tasks.claim({ id })) ?? 'No task is free.',
  )
  tool(
    'end_task',
    'Ends work on a task. `done` runs its check first, and fails unless that passes.',
    { id: text, ending: z.enum(TASK_ENDINGS) },
    ({ id, ending }) => tasks.end(id, ending),
  )
  tool(
    'check',
    'Runs a check and records what it read. Without `command` it is the one that the name has; without `name`, lists the checks.',
    { name: text.optional(), command: text.optional() },
    async ({ name, command }) =>
      name === undefined && command === undefined
        ? checks.list()
        : outcomeOf(await checks.run(name ?? '', { command })),
  )
  tool(
    'once',
    'Runs a shell line with a side effect, unless the effect of that key has succeeded; then its output is replayed.',
    { key: text, command: text },
    async ({ key, command }) => {
      const result = await once(link, key, command, {}).catch((error) => {
        if (error.code !== 'unsettled') throw error
        throw new Error(`the effect ${key} is unsettled, and may or may not have happened. Ask the user to settle it.`)
      })
      if (!result.replayed) return outcomeOf(result)
      return { replayed: true, value: result.value, stdout: result.stdout.slice(-OUTPUT_SHOWN) }
    },
  )
  tool(
    'note',
    'Writes a note in .agent/, such as memory/NAME.md or logs/decisions.md. Set `ingested` for text from the web or another tool.',
    { path: text, text, append: z.boolean().optional(), ingested: z.boolean().optional(), supersedes: text.optional() },
    async ({ path, text: content, ingested, ...options }) =>
      movedOf(await notes.write(path, content, { ...options, source: ingested ? 'ingested' : 'agent' })),
  )
  tool('log', 'The latest steps, with what each really changed.', {}, async () => {
    const { step } = await link.get('status')
    return (await link.post('log', { from: Math.max(1, step - STEPS_SHOWN + 1) })).map(stepOf)
  })
  tool('checkpoint', 'Names the present state, to go back to.', { name: text }, (input) =>
    link.post('checkpoints', input),
  )
  tool(
    'undo',
    'Takes one step back and keeps the later ones. By default the latest that changed anything.',
    { step: z.int().optional() },
    async ({ step }) => movedOf(await link.post('undo', { step: step?.toString() })),
  )
  return server
}

function said(words: string): { content: { type: 'text'; text: string }[] } {
  return { content: [{ type: 'text', text: words }] }
}

function stepOf({ step, kind, command, exitCode, undone, changes }: Step): object {
  const shown = changes.slice(0, PATHS_SHOWN).map((change) => `${change.kind} ${change.path}`)
  return {
    step,
    kind,
    command,
    exitCode,
    undone,
    changes: shown,
    moreChanges: changes.length - shown.length || undefined,
  }
}

function movedOf({ step, notices }: Moved): object {
  return { ...(step && stepOf(step)), notices: notices.map(({ message }) => message) }
}

function outcomeOf(result: ExecResult): object {
  return {
    ...movedOf({ step: result, notices: result.notices }),
    stdout: result.stdout.slice(-OUTPUT_SHOWN),
    stderr: result.stderr.slice(-OUTPUT_SHOWN),
  }
}
